/* The page that Prometheus scrapes. */
#include "api/common/dispatch.h"
#include "api/native/routes.h"
#include "base/text.h"

static int check_access(struct call *call, struct error *error)
{
    if (call->api->has_public_metrics)
        return 0;
    if (call_authenticate(call, error) < 0)
        return -1;
    return call->key.admin ? 0 : FAIL(error, ERROR_FORBIDDEN, "this route needs an admin key");
}

static void write_requests(const struct call *call, struct buffer *to)
{
    char class[sizeof("2xx")];

    metrics_heading(to, "http_requests_total", "counter",
                    "Requests that have ended, by the class of their status.");
    metrics_labelled(to, "http_requests_total", "status", "none", call->api->ended_calls[0]);
    for (int i = 1; i < STATUS_CLASS_COUNT; i++) {
        text_format(class, sizeof(class), "%dxx", i);
        metrics_labelled(to, "http_requests_total", "status", class, call->api->ended_calls[i]);
    }
    metrics_heading(to, "http_requests_in_flight", "gauge", "With streams and WebSockets.");
    metrics_sample(to, "http_requests_in_flight", "", list_count(&call->api->calls));
}

static int get_metrics(struct call *call, struct error *error)
{
    AUTO_BUFFER struct buffer page = {0};

    call->is_routine = true;
    if (check_access(call, error) < 0)
        return -1;
    metrics_write(call->core, &page);
    write_requests(call, &page);
    http_reply_field(call->exchange, "Cache-Control", "no-store");
    http_reply(call->exchange, 200, "text/plain; version=0.0.4; charset=utf-8", buffer_span(&page));
    return 0;
}

const struct route metrics_routes[] = {
    {"GET", "/metrics", get_metrics, BODY_UNREAD, ACCESS_PUBLIC},
    {0},
};
