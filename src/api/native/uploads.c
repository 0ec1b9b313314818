/* Archives for builds, named by their SHA-256. */
#include "api/common/reception.h"
#include "api/native/builds.h"
#include "api/native/routes.h"
#include "core/upload.h"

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
    if (!upload_find(call->tenant, name, &size))
        return FAIL(error, ERROR_NOT_FOUND, "there is no upload %s", name);
    return reply_with_upload(call, 200, size);
}

static void reply_stored(struct call *call, uint64_t size)
{
    reply_with_upload(call, 201, size);
}

static int put_upload(struct call *call, struct error *error)
{
    const char *name = call_upload_name(call, error);

    return name ? call_receive(call, call->tenant, name, name, reply_stored, error) : -1;
}

const struct route upload_routes[] = {
    {"GET", "/v1/uploads/{sha256}", get_upload},
    {"PUT", "/v1/uploads/{sha256}", put_upload},
    {0},
};
