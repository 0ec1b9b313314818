#include "api/front/front.h"

#include "api/common/dispatch.h"
#include "api/console/console.h"
#include "api/e2b/e2b.h"
#include "api/mcp/mcp.h"
#include "api/native/native.h"

struct front {
    bool (*claims)(const struct http_exchange *exchange); /* NULL claims all that is left */
    int (*serve)(struct call *call, struct error *error);
    call_refuser *refuse;
};

/* Guests come first, so that no path under a guest's host or headers leads to an API. */
static const struct front fronts[] = {
    {e2b_is_for_guest, e2b_serve_guest, e2b_refuse_for_guest},
    {console_claims, console_serve, native_refuse},
    {e2b_is_for_control, e2b_serve_control, e2b_refuse},
    {mcp_claims, mcp_serve, mcp_refuse},
    {NULL, native_serve, native_refuse},
};

/* By request and not by connection: the SDKs mix all kinds on one. */
static const struct front *front_for(const struct http_exchange *exchange)
{
    const struct front *front = fronts;

    while (front->claims && !front->claims(exchange))
        front++;
    return front;
}

void front_on_request(struct http_exchange *exchange, void *api)
{
    const struct front *front = front_for(exchange);
    struct call *call = call_open(api, exchange, front->refuse);
    struct error error;

    call->core->request_id = call->request_id;
    if (front->serve(call, &error) < 0)
        call_fail(call, &error);
    call->core->request_id = NULL;
}

void front_on_refusal(struct http_exchange *exchange, int status, const char *message, void *api)
{
    struct call *call = call_of_exchange(api, exchange);

    if (!call)
        call = call_open(api, exchange, front_for(exchange)->refuse);
    call_interrupt(call, status, message);
}

bool front_is_for_port(const struct http_exchange *exchange)
{
    return e2b_is_for_guest(exchange) ? e2b_is_for_port(exchange) : native_is_for_port(exchange);
}
