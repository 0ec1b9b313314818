#include "core/session.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "core/attachment.h"
#include "core/file_change.h"

static const char *const id_prefixes[SESSION_KIND_COUNT] = {
    [SESSION_PROCESS] = PROCESS_ID_PREFIX,
    [SESSION_TERMINAL] = TERMINAL_ID_PREFIX,
    [SESSION_PORT] = PORT_ID_PREFIX,
};

static void end_ports(struct core *core, const char *id, enum error_code code, const char *reason)
{
    struct error why;

    error_set(&why, code, "%s", reason);
    ports_end(core, id, &why);
}

void sessions_init(struct core *core)
{
    list_init(&core->ports);
    list_init(&core->attachments);
    list_init(&core->file_changes);
}

void sessions_expire(struct core *core)
{
    struct error error;

    ports_expire(core);
    if (store_delete_expired_sessions(core->store, &error) < 0)
        log_warning("cannot expire sessions: %s", error.message);
}

void sessions_forget_sandbox(struct core *core, const char *sandbox_id)
{
    struct error error;

    attachments_end(core, sandbox_id, ATTACHMENT_SANDBOX_DELETED);
    end_ports(core, sandbox_id, ERROR_UNAVAILABLE, "the sandbox was deleted");
    if (store_delete_sessions_of(core->store, sandbox_id, &error) < 0)
        log_warning("cannot delete the sessions of %s: %s", sandbox_id, error.message);
}

void sessions_release(struct core *core)
{
    attachments_end(core, NULL, ATTACHMENT_SERVER_STOPPING);
    end_ports(core, NULL, ERROR_UNAVAILABLE, "the server is stopping");
    file_changes_abandon(core);
}

bool session_id_is_valid(const char *id)
{
    for (size_t kind = 0; kind < ARRAY_SIZE(id_prefixes); kind++) {
        if (id_is_valid(id, id_prefixes[kind]))
            return true;
    }
    return false;
}

bool session_token_is_valid(const char *token)
{
    const char *digits = text_after(token, SESSION_TOKEN_PREFIX);

    return digits && strlen(digits) == 2 * SESSION_TOKEN_BYTES &&
           strspn(digits, "0123456789abcdefABCDEF") == 2 * SESSION_TOKEN_BYTES;
}

static void issue_token(struct session_grant *grant, int64_t now_ms)
{
    uint8_t secret[SESSION_TOKEN_BYTES];

    random_fill(secret, sizeof(secret));
    text_copy(grant->token, sizeof(grant->token), SESSION_TOKEN_PREFIX);
    text_hex(grant->token + strlen(SESSION_TOKEN_PREFIX), span_of(secret, sizeof(secret)));
    sha256_hex(grant->record.token_hash, span_of_text(grant->token));
    grant->record.token_expires_ms =
        LESSER(now_ms + SESSION_TOKEN_LIFETIME_MS, grant->record.expires_ms);
    grant->record.updated_ms = now_ms;
}

static int make_room(struct store *store, const char *sandbox_id, struct error *error)
{
    for (;;) {
        uint64_t size = 0;
        int count = store_count_sessions(store, sandbox_id, &size, error);
        bool is_too_large = size >= SESSION_COMMANDS_SIZE_MAX;
        if (count < SESSIONS_PER_SANDBOX_MAX && !is_too_large)
            return count;

        /* Only those with more than their share are to blame for the size. */
        uint64_t size_min = is_too_large ? SESSION_COMMANDS_SIZE_MAX / SESSIONS_PER_SANDBOX_MAX : 0;
        int evicted = store_evict_session(store, sandbox_id, size_min, error);
        if (evicted < 0)
            return -1;
        if (evicted == 0)
            return FAIL(error, ERROR_BUSY, "the sandbox has too many %s that have not ended",
                        is_too_large ? "large commands" : "sessions");
    }
}

static int insert(struct store *store, const struct session_record *record,
                  const struct command *command, const struct idempotency *idempotency,
                  struct error *error)
{
    if (make_room(store, record->sandbox_id, error) < 0 ||
        store_insert_session(store, record, command, error) < 0)
        return -1;
    return store_put_idempotent(store, idempotency, record->id, IDEMPOTENCY_LIFETIME_MS, error);
}

/* The caller has set what is particular to the record's kind. */
static int create(struct sandbox *sandbox, const struct command *command,
                  const struct idempotency *idempotency, struct session_grant *grant,
                  struct error *error)
{
    struct store *store = sandbox->core->store;
    struct session_record *record = &grant->record;

    record->ordinal = core_next_ordinal(sandbox->core);
    record->state = SESSION_PENDING;
    record->created_ms = clock_wall_ms();
    record->expires_ms = record->created_ms + SESSION_LIFETIME_MS;
    id_generate(record->id, id_prefixes[record->kind]);
    text_copy(record->tenant, sizeof(record->tenant), sandbox->record.tenant);
    text_copy(record->sandbox_id, sizeof(record->sandbox_id), sandbox->record.id);
    issue_token(grant, record->created_ms);

    if (store_begin(store, SURVIVES_CRASH, error) < 0)
        return -1;
    return store_end(store, insert(store, record, command, idempotency, error), error);
}

int session_create(struct sandbox *sandbox, enum session_kind kind, const struct command *command,
                   const struct idempotency *idempotency, struct session_grant *grant,
                   struct error *error)
{
    struct command stored = *command;

    if (sandbox_use(sandbox, ACTIVITY_COMMAND, error) < 0)
        return -1;
    if (!stored.user)
        stored.user = sandbox->record.user;
    grant->record = (struct session_record){
        .kind = kind,
        .takes_input = command->open_stdin || command->columns > 0,
        .has_terminal = command->columns > 0,
    };
    return create(sandbox, &stored, idempotency, grant, error);
}

int session_create_for_port(struct sandbox *sandbox, uint16_t port, enum port_protocol protocol,
                            const struct idempotency *idempotency, struct session_grant *grant,
                            struct error *error)
{
    grant->record = (struct session_record){
        .kind = SESSION_PORT,
        .target_port = port,
        .target_protocol = protocol,
    };
    return create(sandbox, NULL, idempotency, grant, error);
}

bool session_is_proxied(const struct session_record *session)
{
    return session->kind == SESSION_PORT && session->target_protocol == PORT_PROTOCOL_HTTP;
}

struct sandbox *session_use_port(struct core *core, const struct session_record *session,
                                 struct port_request *request, struct error *error)
{
    struct session_record opened = *session;

    opened.state = SESSION_OPEN;
    opened.updated_ms = opened.first_attached_ms = clock_wall_ms();
    if (session->state == SESSION_PENDING && store_update_session(core->store, &opened, error) < 0)
        return NULL;
    *request = (struct port_request){session->target_port, PORT_BY_SESSION, session->id,
                                     session->expires_ms};
    return sandbox_find(core, session->tenant, session->sandbox_id, error);
}

int session_renew(struct core *core, const char *tenant, const char *id,
                  struct session_grant *grant, struct error *error)
{
    struct session_record *record = &grant->record;
    int64_t now_ms = clock_wall_ms();

    int found = store_get_session(core->store, id, record, error);
    if (found < 0)
        return -1;
    if (!found || !text_equal(record->tenant, tenant) || record->state == SESSION_REVOKED ||
        record->expires_ms <= now_ms) {
        error_set(error, ERROR_CONFLICT, "session %s was revoked or has expired", id);
        error_add_detail(error, "reason", "session_ended");
        return -1;
    }
    issue_token(grant, now_ms);
    return store_update_session(core->store, record, error) < 0 ? -1 : 0;
}

int session_revoke(struct core *core, struct session_record *record, struct error *error)
{
    if (record->state == SESSION_REVOKED)
        return 0;
    record->state = SESSION_REVOKED;
    record->updated_ms = clock_wall_ms();
    if (store_update_session(core->store, record, error) < 0)
        return -1;
    attachments_end(core, record->id, ATTACHMENT_REVOKED);
    end_ports(core, record->id, ERROR_FORBIDDEN, "the session was revoked");
    return 0;
}

static int fail_as_missing(const char *id, struct error *error)
{
    return FAIL(error, ERROR_NOT_FOUND, "there is no session %s", id);
}

int session_get(const struct sandbox *sandbox, const char *id, struct session_record *record,
                struct error *error)
{
    int found = store_get_session(sandbox->core->store, id, record, error);

    if (found < 0)
        return -1;
    if (!found || !text_equal(record->sandbox_id, sandbox->record.id))
        return fail_as_missing(id, error);
    return 0;
}

static bool token_is_live(const struct session_record *record)
{
    return record->state != SESSION_REVOKED && clock_wall_ms() < record->token_expires_ms;
}

int session_authenticate(struct core *core, const char *id, const char *token,
                         struct session_record *record, struct error *error)
{
    char hash[SHA256_HEX_SIZE];

    int found = store_get_session(core->store, id, record, error);
    if (found <= 0)
        return found < 0 ? -1 : fail_as_missing(id, error);

    /* How long a comparison of hashes takes says nothing about the token. */
    sha256_hex(hash, span_of_text(token));
    found = store_get_session_by_token(core->store, hash, record, error);
    if (found < 0)
        return -1;
    if (!found || !token_is_live(record))
        return FAIL(error, ERROR_UNAUTHORIZED, "the session token is wrong, revoked or expired");
    if (!text_equal(record->id, id))
        return FAIL(error, ERROR_FORBIDDEN, "the token belongs to another session");
    return 0;
}
