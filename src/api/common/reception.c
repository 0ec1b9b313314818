#include "api/common/reception.h"

#include <inttypes.h>

#include "base/memory.h"
#include "core/upload.h"

struct reception {
    struct call *call;
    struct upload *upload; /* NULL once it has failed */
    reception_reply *reply;
    uint64_t size;
};

static void on_body(void *context, struct span content)
{
    struct reception *reception = context;
    struct error error;

    reception->size += content.length;
    if (reception->upload && upload_write(reception->upload, content, &error) < 0) {
        upload_free(TAKE(reception->upload));
        call_fail(reception->call, &error);
    }
}

static void on_body_end(void *context)
{
    struct reception *reception = context;
    struct error error;

    if (!reception->upload)
        return;
    if (upload_finish(reception->upload, &error) < 0)
        call_fail(reception->call, &error);
    else
        reception->reply(reception->call, reception->size);
    upload_free(TAKE(reception->upload));
}

static void on_close(void *context)
{
    AUTO_FREE struct reception *reception = context;

    upload_free(reception->upload);
}

int call_receive(struct call *call, const char *tenant, const char *name, const char *sha256,
                 reception_reply *reply, struct error *error)
{
    static const struct call_watcher watcher = {on_body, on_body_end, .on_close = on_close};

    if (http_request_head(call->exchange)->content_length > UPLOAD_SIZE_MAX)
        return FAIL(error, ERROR_INVALID, "the upload is larger than %" PRIu64 " MiB",
                    UPLOAD_SIZE_MAX / MIB(1));

    struct upload *upload = upload_begin(call->core, tenant, name, sha256, error);
    if (!upload)
        return -1;

    struct reception *reception = NEW(struct reception);
    *reception = (struct reception){call, upload, reply};
    call_watch(call, &watcher, reception);
    http_body_resume(call->exchange);
    return 0;
}
