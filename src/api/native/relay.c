#include "api/native/relay.h"

#include <inttypes.h>

#include "api/common/process_strings.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/sse.h"

/* An event's id is its sequence number, and those stay below this. */
#define EVENT_ID_END (UINT64_C(1) << 53)
#define EVENT_ID_SIZE sizeof("18446744073709551615")

static void transmit(struct relay *relay, const char *type, const uint64_t *id, struct span text)
{
    struct http_exchange *exchange = relay->call->exchange;
    char id_text[EVENT_ID_SIZE];

    if (relay->has_ended)
        return;
    if (id)
        text_format(id_text, sizeof(id_text), "%" PRIu64, *id);
    bool has_room = relay->is_websocket ? websocket_send(exchange, WEBSOCKET_TEXT, text)
                                        : sse_send(exchange, type, id ? id_text : NULL, text);
    if (has_room || relay->is_blocked)
        return;
    relay->is_blocked = true;
    if (relay->attachment)
        attachment_pause(relay->attachment);
}

static void send_with_id(struct relay *relay, const uint64_t *id, json_t *frame)
{
    AUTO_FREE char *text = json_dumps(frame, JSON_COMPACT);

    CHECK(text);
    transmit(relay, json_string_value(json_object_get(frame, "type")), id, span_of_text(text));
    json_decref(frame);
}

void relay_send(struct relay *relay, json_t *frame)
{
    send_with_id(relay, NULL, frame);
}

json_t *relay_error_frame(const char *code, const struct error *error)
{
    AUTO_JSON json_t *members = error_to_json(error, false);
    json_t *frame = json_pack("{ss ss}", "type", "error", "code", code);

    json_object_update_missing(frame, members);
    return frame;
}

static void hang_up(struct relay *relay, const char *reason, enum websocket_status status)
{
    if (relay->has_ended)
        return;
    relay->has_ended = true;
    relay_release(relay);
    if (relay->is_websocket)
        websocket_close(relay->call->exchange, status, reason);
    else
        http_stream_end(relay->call->exchange);
}

void relay_close(struct relay *relay, const char *reason, enum websocket_status status)
{
    relay_send(relay, json_pack("{ss ss}", "type", "closed", "reason", reason));
    hang_up(relay, reason, status);
}

void relay_refuse(struct relay *relay, const char *code, const struct error *error)
{
    relay_send(relay, relay_error_frame(code, error));
    relay_close(relay, "error",
                error_spell(error->code).retryable ? WEBSOCKET_TRY_LATER
                                                   : WEBSOCKET_POLICY_VIOLATION);
}

const char *relay_refusal_code(const struct error *error)
{
    switch ((int)error->code) {
    case ERROR_UNAUTHORIZED:
        return "invalid_token";
    case ERROR_FORBIDDEN:
        return "forbidden";
    case ERROR_NOT_FOUND:
        return "session_not_found";
    case ERROR_ATTACHED:
        return "session_already_attached";
    case ERROR_CONFLICT:
        return "route_state_invalid";
    case ERROR_BUSY:
        return "too_many_attached_streams";
    default:
        return "internal";
    }
}

static void send_resync(struct relay *relay, const char *reason, uint64_t after)
{
    send_with_id(relay, &after, json_pack("{ss ss}", "type", "resync_required", "reason", reason));
}

static void on_started(void *owner, uint32_t pid)
{
    struct relay *relay = owner;

    relay_send(relay, json_pack("{ss ss sI}", "type", "process_started", "process_id",
                                relay->session_id, "pid", (json_int_t)pid));
    if (relay->cursor_is_foreign)
        send_resync(relay, "cursor_replay_unavailable", 0);
    if (relay->on_started)
        relay->on_started(relay);
}

/* All output passes here, and nothing in it needs escaping, so it is written out directly. */
static void on_output(void *owner, uint64_t sequence, bool is_stderr, struct span bytes)
{
    const char *type = is_stderr ? "stderr" : "stdout";
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "{\"type\":\"%s\",\"seq\":%" PRIu64 ",\"data_base64\":\"", type, sequence);
    base64_encode(&text, bytes);
    buffer_append_span(&text, span_of_text("\"}"));
    transmit(owner, type, &sequence, buffer_span(&text));
}

static void on_gap(void *owner, uint64_t after)
{
    send_resync(owner, "cursor_out_of_window", after);
}

void relay_report_exit(struct relay *relay)
{
    const struct attachment_outcome *outcome = &relay->exit;

    relay_send(relay, json_pack("{ss ss si ss sb}", "type", "process_exited", "process_id",
                                relay->session_id, "exit_code", (int)outcome->exit_code, "status",
                                exit_status_name(outcome->status), "output_truncated",
                                outcome->skipped_output));
    relay_close(relay, "backend_closed", WEBSOCKET_NORMAL);
}

static void report_failure(struct relay *relay, const char *code, const struct error *error)
{
    relay_send(relay, relay_error_frame(code, error));
    relay_close(relay, "error", WEBSOCKET_INTERNAL_ERROR);
}

static void on_end(void *owner, const struct attachment_outcome *outcome)
{
    struct relay *relay = owner;
    struct error deleted;

    relay->attachment = NULL;
    switch (outcome->end) {
    case ATTACHMENT_EXITED:
        relay->exit = *outcome;
        (relay->on_exited ? relay->on_exited : relay_report_exit)(relay);
        break;
    case ATTACHMENT_NOT_STARTED:
        report_failure(relay, "process_not_started", outcome->error);
        break;
    case ATTACHMENT_BROKEN:
        report_failure(relay, "backend_stream_error", outcome->error);
        break;
    case ATTACHMENT_SANDBOX_DELETED:
        error_set(&deleted, ERROR_NOT_FOUND, "the sandbox was deleted");
        report_failure(relay, "backend_stream_error", &deleted);
        break;
    case ATTACHMENT_REVOKED:
        relay_close(relay, "revoked", WEBSOCKET_POLICY_VIOLATION);
        break;
    case ATTACHMENT_REPLACED:
        relay_close(relay, "token_expired", WEBSOCKET_POLICY_VIOLATION);
        break;
    case ATTACHMENT_SERVER_STOPPING:
        relay_close(relay, "backend_reconnecting", WEBSOCKET_RESTARTING);
        break;
    }
}

int relay_attach(struct relay *relay, const struct session_record *session, uint64_t last_event_id,
                 struct error *error)
{
    static const struct attachment_handler handler = {on_started, on_output, on_gap, on_end};

    relay->cursor_is_foreign = last_event_id >= EVENT_ID_END;
    text_copy(relay->session_id, sizeof(relay->session_id), session->id);

    struct attachment_request request = {
        .session = session,
        .after = relay->cursor_is_foreign ? 0 : last_event_id,
        .can_send_input = relay->is_websocket,
    };
    relay->attachment = attachment_open(relay->call->core, &request, &handler, relay, error);
    if (relay->attachment)
        return 0;
    if (error_has_reason(error, "already_attached"))
        error->code = ERROR_ATTACHED;
    return -1;
}

void relay_greet(struct relay *relay)
{
    /* There is one node, and a sandbox never moves. */
    relay_send(relay,
               json_pack("{ss ss si ss}", "type", "attached", "session_id", relay->session_id,
                         "route_generation", 1, "current_node_id", "local"));
}

void relay_drain(struct relay *relay)
{
    relay->is_blocked = false;
    if (relay->attachment)
        attachment_resume(relay->attachment);
}

void relay_release(struct relay *relay)
{
    attachment_close(TAKE(relay->attachment));
}

static void on_events_drain(void *context)
{
    relay_drain(context);
}

static void on_events_close(void *context)
{
    relay_release(context);
    free(context);
}

int relay_as_events(struct call *call, const struct session_record *session, int status,
                    json_t *leading_frame, struct error *error)
{
    static const struct call_watcher watcher = {.on_drain = on_events_drain,
                                                .on_close = on_events_close};
    AUTO_JSON json_t *leading = leading_frame;
    AUTO_FREE struct relay *relay = NEW(struct relay);
    uint64_t last_event_id = 0;

    relay->call = call;
    if (call_last_event_id(call, INT64_MAX, &last_event_id, error) < 0 ||
        relay_attach(relay, session, last_event_id, error) < 0)
        return -1;
    sse_start(call->exchange, status);
    if (leading)
        relay_send(relay, TAKE(leading));
    relay_greet(relay);
    call_watch(call, &watcher, TAKE(relay));
    return 0;
}
