/* The archives of COPY steps. The SDKs send them with no key, so their URLs are signed. */
#include <inttypes.h>

#include "api/common/reception.h"
#include "api/e2b/build_fields.h"
#include "api/e2b/control.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/upload.h"

#define URL_LIFETIME_MS (INT64_C(3600) * 1000)

static void sign(const struct call *call, const char *tenant, const char *upload, uint64_t end_ms,
                 char signature[TOKEN_SIZE])
{
    AUTO_FREE char *subject = xprintf("%" PRIu64 " %s %s", end_ms, upload, tenant);

    api_derive_token(call->api, "e2b-upload", subject, signature);
}

static int offer_url(struct call *call, struct error *error)
{
    const char *hash = call_parameter(call, "hash");
    const char *host = call_header(call, "Host");
    const char *scheme = call_header(call, "X-Forwarded-Proto");
    bool is_secure =
        http_request_is_secure(call->exchange) || (scheme && text_equal(scheme, "https"));
    AUTO_FREE char *upload = e2b_upload_name(hash, error);
    uint64_t end_ms = (uint64_t)(clock_wall_ms() + URL_LIFETIME_MS);
    AUTO_BUFFER struct buffer url = {0};
    char signature[TOKEN_SIZE];
    uint64_t size;

    if (!upload)
        return -1;
    if (!host)
        return FAIL(error, ERROR_INVALID, "the request needs a Host header");
    sign(call, call->tenant, upload, end_ms, signature);
    buffer_printf(&url, "%s://%s/templates/files/%s?expires=%" PRIu64 "&signature=%s&tenant=",
                  is_secure ? "https" : "http", host, hash, end_ms, signature);
    http_percent_encode(&url, call->tenant);
    return call_reply(call, 201,
                      json_pack("{sb so}", "present", upload_find(call->tenant, upload, &size),
                                "url", json_text(buffer_text(&url))));
}

static void reply_stored(struct call *call, UNUSED uint64_t size)
{
    call_reply(call, 200, NULL);
}

static int receive_files(struct call *call, struct error *error)
{
    AUTO_FREE char *name = e2b_upload_name(call_parameter(call, "hash"), error);
    const char *tenant = call_query(call, "tenant");
    char signature[TOKEN_SIZE];
    uint64_t end_ms = 0;

    if (!name || call_query_number(call, "expires", 0, INT64_MAX, &end_ms, error) < 0)
        return -1;
    sign(call, tenant ? tenant : "", name, end_ms, signature);
    if (!tenant || !token_equal(call_query(call, "signature"), signature) ||
        (int64_t)end_ms < clock_wall_ms())
        return FAIL(error, ERROR_UNAUTHORIZED, "the URL's signature is wrong, or has expired");
    return call_receive(call, tenant, name, NULL, reply_stored, error);
}

const struct route e2b_build_file_routes[] = {
    {"GET", "/templates/{name}/files/{hash}", offer_url},
    {"PUT", "/templates/files/{hash}", receive_files, BODY_UNREAD, ACCESS_PUBLIC},
    {0},
};
