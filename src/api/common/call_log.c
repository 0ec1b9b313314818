/*
 * A line in the log for each call that has ended. It names the route and not the path, which may
 * hold a token, a guest's private URL or a key that was pasted in by mistake.
 */
#include "api/common/dispatch.h"
#include "base/clock.h"
#include "base/log.h"

static const char *sandbox_of(const struct call *call)
{
    bool is_in_path = call->route && strstr(call->route->path, "{sandbox_id}");
    const char *id = is_in_path ? call_parameter(call, "sandbox_id") : "";

    return id_is_valid(id, SANDBOX_ID_PREFIX) ? id : call->sandbox_id;
}

void call_log(const struct call *call)
{
    int status = http_reply_status(call->exchange);

    call->api->ended_calls[LESSER(status / 100, STATUS_CLASS_COUNT - 1)]++;
    if (call->is_routine && status / 100 != 4)
        return;
    log_event(LOG_LEVEL_INFO, "request", LOG_TEXT("request_id", call->request_id),
              LOG_TEXT("method", http_request_head(call->exchange)->method),
              LOG_TEXT("route", call->route ? call->route->path : NULL),
              LOG_NUMBER("status", status),
              LOG_TEXT("error", call->error_code ? error_spell(call->error_code).code : NULL),
              LOG_NUMBER("duration_ms", clock_monotonic_ms() - call->opened_ms),
              LOG_TEXT("client", http_request_client(call->exchange)),
              LOG_TEXT("tenant", http_request_owner(call->exchange)),
              LOG_TEXT("key_id", call->key.id), LOG_TEXT("sandbox_id", sandbox_of(call)));
}
