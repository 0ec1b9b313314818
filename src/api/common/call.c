#include "api/common/call.h"

#include <inttypes.h>
#include <strings.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/audit.h"

#define RETRY_AFTER_SECONDS "2"

const char *call_header(const struct call *call, const char *name)
{
    return http_head_field(http_request_head(call->exchange), name);
}

const char *call_query(const struct call *call, const char *name)
{
    return http_target_parameter(http_request_target(call->exchange), name);
}

int call_query_number(const struct call *call, const char *name, uint64_t min, uint64_t max,
                      uint64_t *value, struct error *error)
{
    const char *text = call_query(call, name);

    if (text && (!text_parse_number(span_of_text(text), max, value) || *value < min))
        return FAIL(error, ERROR_INVALID,
                    "`%s` must be a whole number from %" PRIu64 " to %" PRIu64, name, min, max);
    return 0;
}

int call_last_event_id(const struct call *call, uint64_t max, uint64_t *value, struct error *error)
{
    const char *text = call_header(call, "Last-Event-ID");

    if (text && !text_parse_number(span_of_text(text), max, value))
        return FAIL(error, ERROR_INVALID, "Last-Event-ID is not the id of an event");
    return 0;
}

const char *call_bearer_token(const struct call *call)
{
    static const char scheme[] = "Bearer ";
    const char *value = call_header(call, "Authorization");

    if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0)
        return NULL;
    value += strlen(scheme);
    return value + strspn(value, " ");
}

/* With the port that the client reached us on, which a tunnel may have changed. */
char *call_domain(const struct call *call)
{
    const char *host = call_header(call, "Host");
    const char *colon = host ? strrchr(host, ':') : NULL;
    uint64_t port;

    if (call->api->domain)
        return xstrdup(call->api->domain);
    return colon && text_parse_number(span_of_text(colon + 1), UINT16_MAX, &port)
               ? xprintf("localhost:%u", (unsigned)port)
               : xstrdup("localhost");
}

const char *call_parameter(const struct call *call, const char *name)
{
    return route_parameter(call->route->path, &call->match, name);
}

const char *call_id(const struct call *call, const char *name, const char *prefix,
                    struct error *error)
{
    char *id = route_parameter(call->route->path, &call->match, name);

    if (!id_is_valid(id, prefix)) {
        error_set(error, ERROR_INVALID, "`%s` must be \"%s\" and a UUID, not \"%s\"", name, prefix,
                  id);
        return NULL;
    }
    /* A UUID is the same in either case. */
    return text_make_lower(id);
}

void call_address(struct call *call, const struct sandbox *sandbox)
{
    text_copy(call->sandbox_id, sizeof(call->sandbox_id), sandbox->record.id);
    text_copy(call->key.tenant, sizeof(call->key.tenant), sandbox->record.tenant);
    call->tenant = call->key.tenant;
}

int call_claim(const struct call *call, const char *tenant, struct error *error)
{
    if (http_claim(call->exchange, tenant))
        return 0;
    return FAIL(error, ERROR_BUSY, "this tenant holds too many of the server's connections");
}

struct sandbox *call_sandbox(const struct call *call, struct error *error)
{
    const char *id = *call->sandbox_id ? call->sandbox_id
                                       : call_id(call, "sandbox_id", SANDBOX_ID_PREFIX, error);

    return id ? sandbox_find(call->core, call->tenant, id, error) : NULL;
}

static int append_to_buffer(const char *text, size_t length, void *buffer)
{
    buffer_append(buffer, text, length);
    return 0;
}

void call_audit(struct call *call, const char *action, const char *sandbox_id, json_t *details)
{
    json_object_set_new(details, "key_id", json_string(call->key.id));
    audit_action(call->core, call->tenant, sandbox_id, action, details);
}

void call_audit_operation(struct call *call, const struct operation_record *operation)
{
    AUTO_FREE char *action = xprintf("sandbox.%s", operation_kind_name(operation->kind));

    call_audit(call, action, operation->sandbox_id, json_pack("{ss}", "target", operation->id));
}

int call_reply(struct call *call, int status, json_t *body)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *owned = body;

    if (owned) {
        CHECK(json_dump_callback(owned, append_to_buffer, &text, JSON_COMPACT) == 0);
        buffer_append_u8(&text, '\n');
    }
    http_reply_field(call->exchange, "Cache-Control", "no-store");
    http_reply(call->exchange, status, body ? "application/json" : NULL, buffer_span(&text));
    return 0;
}

void call_fail_with_status(struct call *call, int status, const struct error *error)
{
    if (status == 500)
        log_event(LOG_LEVEL_ERROR, "request failed", LOG_TEXT("request_id", call->request_id),
                  LOG_TEXT("error", error->message));
    if (http_reply_status(call->exchange) == 0)
        call->error_code = error->code;
    call->refuse(call, status, error);
}

void call_fail(struct call *call, const struct error *error)
{
    struct error_spelling spelling = error_spell(error->code);

    if (spelling.retryable)
        http_reply_field(call->exchange, "Retry-After", RETRY_AFTER_SECONDS);
    call_fail_with_status(call, spelling.status, error);
}

void call_watch(struct call *call, const struct call_watcher *watcher, void *context)
{
    call->watcher = watcher;
    call->watcher_context = context;
}

static void forward_message(void *context, enum websocket_opcode opcode, struct span payload)
{
    struct call *call = context;

    if (call->watcher->on_message)
        call->watcher->on_message(call->watcher_context, opcode, payload);
}

int call_accept_websocket(struct call *call, const char *protocol, size_t message_max,
                          struct error *error)
{
    const struct websocket_options options = {protocol, message_max, forward_message};

    return websocket_accept(call->exchange, &options, error);
}
