/* Commands, terminals, ports and the sessions behind them. */
#include <inttypes.h>

#include "api/common/fields.h"
#include "api/native/command_fields.h"
#include "api/native/page.h"
#include "api/native/relay.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"

static const char *shown_state(struct core *core, const struct session_record *session)
{
    if (session->state == SESSION_OPEN && session->kind != SESSION_PORT &&
        !session_is_attached(core, session->id))
        return "reconnecting";
    return session_state_name(session->state);
}

static json_t *attach_to_json(const struct session_grant *grant)
{
    const struct session_record *session = &grant->record;
    json_t *events_url = session->kind == SESSION_PROCESS
                             ? json_sprintf("/v1/sessions/%s/events", session->id)
                             : json_null();
    bool is_proxied = session_is_proxied(session);

    return json_pack(
        "{so so ss so s[s* ss]}", "url",
        json_sprintf("/v1/sessions/%s/%s", session->id, is_proxied ? "proxy" : "attach"),
        "events_url", events_url, "token", grant->token, "expires_at",
        json_time(session->token_expires_ms), "token_transport", is_proxied ? NULL : "first_frame",
        "sec_websocket_protocol", "authorization_header");
}

/* Adds the members that a Command and a Session share. */
static json_t *with_shared_members(json_t *json, struct core *core,
                                   const struct session_record *session, json_t *attach)
{
    json_object_set_new(json, "sandbox_id", json_string(session->sandbox_id));
    json_object_set_new(json, "state", json_string(shown_state(core, session)));
    json_object_set_new(json, "attach", attach);
    json_object_set_new(json, "created_at", json_time(session->created_ms));
    json_object_set_new(json, "updated_at", json_time(session->updated_ms));
    json_object_set_new(json, "expires_at", json_time(session->expires_ms));
    return json;
}

static json_t *command_to_json(struct core *core, const struct session_grant *grant)
{
    const char *id = grant->record.id;

    return with_shared_members(json_pack("{ss ss}", "session_id", id, "process_id", id), core,
                               &grant->record, attach_to_json(grant));
}

static json_t *session_to_json(struct core *core, const struct session_record *session,
                               json_t *attach)
{
    const char *kind = session_kind_name(session->kind);
    json_int_t reconnects = GREATER(session->attach_count - 1, 0);
    const char *protocol =
        session->target_port ? port_protocol_names[session->target_protocol] : NULL;
    json_t *json =
        json_pack("{ss ss sI ss? s[s+] so ss? sn}", "id", session->id, "kind", kind,
                  "reconnect_count", reconnects, "last_reconnect_reason",
                  reconnects ? "client_reconnect" : NULL, "scopes", kind, ":connect", "target_port",
                  json_amount(session->target_port), "target_protocol", protocol, "target_path");

    return with_shared_members(json, core, session, attach);
}

static int reply_with_grant(struct call *call, int status, const struct session_grant *grant)
{
    return call_reply(call, status,
                      session_to_json(call->core, &grant->record, attach_to_json(grant)));
}

/* 1 with the session that this same request made before, or 0 if the request is new. */
static int replay(struct call *call, struct session_grant *grant, struct error *error)
{
    char earlier_id[ID_SIZE];

    int is_replay = call_find_replay(call, earlier_id, error);
    if (is_replay <= 0)
        return is_replay;
    return session_renew(call->core, call->tenant, earlier_id, grant, error) < 0 ? -1 : 1;
}

static int create_or_replay(struct call *call, enum session_kind kind,
                            const struct command *command, struct session_grant *grant,
                            struct error *error)
{
    int is_replay = replay(call, grant, error);
    if (is_replay != 0)
        return is_replay;

    struct sandbox *sandbox = call_sandbox(call, error);
    return sandbox ? session_create(sandbox, kind, command, call->idempotency, grant, error) : -1;
}

static int create_command(struct call *call, struct error *error)
{
    bool wants_events =
        http_head_lists(http_request_head(call->exchange), "Accept", "text/event-stream");
    struct session_grant grant;
    struct command command;

    if (command_read(call->body, &command, error) < 0)
        return -1;
    if (wants_events && command.columns > 0)
        return FAIL_FIELD(error, ERROR_INVALID, "pty", "needs the WebSocket, not an event stream");
    if (create_or_replay(call, SESSION_PROCESS, &command, &grant, error) < 0)
        return -1;

    json_t *created = command_to_json(call->core, &grant);
    if (!wants_events)
        return call_reply(call, 201, created);
    return relay_as_events(call, &grant.record, 201,
                           json_pack("{ss so}", "type", "command", "command", created), error);
}

static int create_process_session(struct call *call, struct error *error)
{
    struct session_grant grant;
    struct command command;

    if (command_read(call->body, &command, error) < 0 ||
        create_or_replay(call, SESSION_PROCESS, &command, &grant, error) < 0)
        return -1;
    return reply_with_grant(call, 201, &grant);
}

static int create_terminal_session(struct call *call, struct error *error)
{
    struct session_grant grant;
    struct command command;

    if (command_read_terminal(call->body, &command, error) < 0 ||
        create_or_replay(call, SESSION_TERMINAL, &command, &grant, error) < 0)
        return -1;
    return reply_with_grant(call, 201, &grant);
}

static int create_port_session(struct call *call, struct error *error)
{
    struct session_grant grant;
    int64_t port = 0;
    int protocol = 0;

    struct sandbox *sandbox = call_sandbox(call, error);
    if (!sandbox || field_require(call->body, "port", error) < 0 ||
        field_integer(call->body, "port", 1, UINT16_MAX, &port, error) < 0 ||
        field_require(call->body, "protocol", error) < 0 ||
        field_choice(call->body, "protocol", port_protocol_names, &protocol, error) < 0)
        return -1;

    int result = replay(call, &grant, error);
    if (result == 0)
        result = session_create_for_port(sandbox, (uint16_t)port, protocol, call->idempotency,
                                         &grant, error);
    return result < 0 ? -1 : reply_with_grant(call, 201, &grant);
}

static int check_kind(const char *kind, struct error *error)
{
    /* The contract has more kinds than can be created here; asking for those finds nothing. */
    static const char *const kinds[] = {"process", "terminal", "file_watch", "port", "protocol"};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (!kind || text_equal(kind, kinds[i]))
            return 0;
    }
    return FAIL_FIELD(error, ERROR_INVALID, "kind", "must be process, terminal or port");
}

static int list_sessions(struct call *call, struct error *error)
{
    const char *kind = call_query(call, "kind");
    int64_t before;
    struct page page;

    struct sandbox *sandbox = call_sandbox(call, error);
    if (!sandbox || check_kind(kind, error) < 0 || page_read(call, &page, error) < 0 ||
        page_ordinal(&page, &before, error) < 0)
        return -1;

    /* One more than fits tells whether another page follows. */
    AUTO_FREE struct session_record *records = xzalloc(((size_t)page.limit + 1) * sizeof(*records));
    int count = store_list_sessions(call->core->store, sandbox->record.id, kind, before,
                                    page.limit + 1, records, error);
    if (count < 0)
        return -1;

    json_t *data = json_array();
    for (int i = 0; i < LESSER(count, page.limit); i++)
        json_array_append_new(data, session_to_json(call->core, &records[i], json_null()));
    AUTO_FREE char *position =
        count > page.limit ? xprintf("%" PRId64, records[page.limit - 1].ordinal) : NULL;
    return page_reply(call, data, position);
}

static int find_session(struct call *call, struct session_record *session, struct error *error)
{
    const char *id = call_parameter(call, "session_id");

    if (!session_id_is_valid(id))
        return FAIL(error, ERROR_INVALID, "the session id is malformed");

    struct sandbox *sandbox = call_sandbox(call, error);
    return sandbox ? session_get(sandbox, id, session, error) : -1;
}

static int get_session(struct call *call, struct error *error)
{
    struct session_record session;

    if (find_session(call, &session, error) < 0)
        return -1;
    return call_reply(call, 200, session_to_json(call->core, &session, json_null()));
}

static int revoke_session(struct call *call, struct error *error)
{
    struct session_record session;

    if (find_session(call, &session, error) < 0 || session_revoke(call->core, &session, error) < 0)
        return -1;
    return call_reply(call, 200, session_to_json(call->core, &session, json_null()));
}

static int renew_session(struct call *call, struct error *error)
{
    struct session_record session;
    struct session_grant grant;

    if (find_session(call, &session, error) < 0 ||
        session_renew(call->core, call->tenant, session.id, &grant, error) < 0)
        return -1;
    return reply_with_grant(call, 200, &grant);
}

const struct route session_routes[] = {
    {"POST", "/v1/sandboxes/{sandbox_id}/commands", create_command, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}/process-sessions", create_process_session, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}/terminal-sessions", create_terminal_session,
     BODY_JSON_OPTIONAL},
    {"POST", "/v1/sandboxes/{sandbox_id}/port-sessions", create_port_session, BODY_JSON},
    {"GET", "/v1/sandboxes/{sandbox_id}/sessions", list_sessions},
    {"GET", "/v1/sandboxes/{sandbox_id}/sessions/{session_id}", get_session},
    {"DELETE", "/v1/sandboxes/{sandbox_id}/sessions/{session_id}", revoke_session},
    {"POST", "/v1/sandboxes/{sandbox_id}/sessions/{session_id}:renew", renew_session},
    {0},
};
