/* Archives for builds, named by their SHA-256. */
#include "api/common/call.h"
#include "api/native/builds.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "core/upload.h"

struct reception {
    struct call *call;
    struct upload *upload; /* NULL once it has failed */
    uint64_t size;
};

bool upload_name_is_valid(const char *name)
{
    size_t digits = strspn(name, "0123456789abcdef");

    return digits == SHA256_HEX_SIZE - 1 && !name[digits];
}

static const char *call_upload_name(const struct call *call, struct error *error)
{
    const char *name = call_parameter(call, "sha256");

    if (upload_name_is_valid(name))
        return name;
    error_set(error, ERROR_INVALID, "an upload is named by its SHA-256, in lower-case hex");
    return NULL;
}

static int reply_with_upload(struct call *call, int status, uint64_t size)
{
    return call_reply(call, status,
                      json_pack("{ss so}", "sha256", call_parameter(call, "sha256"), "size_bytes",
                                json_unsigned(size)));
}

static int get_upload(struct call *call, struct error *error)
{
    const char *name = call_upload_name(call, error);
    uint64_t size;

    if (!name)
        return -1;
    if (!upload_find(call->core, call->tenant, name, &size))
        return FAIL(error, ERROR_NOT_FOUND, "there is no upload %s", name);
    return reply_with_upload(call, 200, size);
}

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
        reply_with_upload(reception->call, 201, reception->size);
    upload_free(TAKE(reception->upload));
}

static void on_close(void *context)
{
    AUTO_FREE struct reception *reception = context;

    upload_free(reception->upload);
}

static int put_upload(struct call *call, struct error *error)
{
    static const struct call_watcher watcher = {on_body, on_body_end, .on_close = on_close};
    const char *name = call_upload_name(call, error);
    struct upload *upload = name ? upload_begin(call->core, call->tenant, name, name, error) : NULL;

    if (!upload)
        return -1;

    struct reception *reception = NEW(struct reception);
    *reception = (struct reception){call, upload};
    call_watch(call, &watcher, reception);
    http_body_resume(call->exchange);
    return 0;
}

const struct route upload_routes[] = {
    {"GET", "/v1/uploads/{sha256}", get_upload},
    {"PUT", "/v1/uploads/{sha256}", put_upload},
    {0},
};
