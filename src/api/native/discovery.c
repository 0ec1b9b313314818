/* What a client asks first: whether the server is ready, and what it offers. */
#include "api/common/call.h"
#include "api/native/openapi.h"
#include "api/native/routes.h"

static int get_health(struct call *call, struct error *error)
{
    call->is_routine = true;
    if (call->core->stopping)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is stopping");
    if (!call->core->ready)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is still starting");
    if (maintenance_check(call->core, error) < 0)
        return -1;
    return call_reply(call, 200, json_pack("{ss}", "status", "ok"));
}

static int get_document(struct call *call, UNUSED struct error *error)
{
    http_reply(call->exchange, 200, "application/json", span_of_text(openapi_document));
    return 0;
}

const struct route discovery_routes[] = {
    {"GET", "/healthz", get_health, BODY_UNREAD, ACCESS_PUBLIC},
    {"GET", "/openapi.json", get_document, BODY_UNREAD, ACCESS_PUBLIC},
    {"GET", "/openapi-m1.json", get_document, BODY_UNREAD, ACCESS_PUBLIC},
    {"GET", "/openapi-full.json", get_document},
    {0},
};
