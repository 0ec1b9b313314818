#include "store/sessions.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/query.h"

#define COLUMNS                                                                                    \
    "id, tenant, sandbox_id, ordinal, kind, state, open_stdin, terminal_columns, token_hash, "     \
    "token_expires_at, attach_count, first_attached_at, created_at, updated_at, expires_at, "      \
    "target_port, target_protocol, is_rewound"

static const char *const kind_names[SESSION_KIND_COUNT] = {
    [SESSION_PROCESS] = "process",
    [SESSION_TERMINAL] = "terminal",
    [SESSION_PORT] = "port",
};

static const char *const state_names[SESSION_STATE_COUNT] = {
    [SESSION_PENDING] = "pending", [SESSION_ATTACHING] = "attaching", [SESSION_OPEN] = "open",
    [SESSION_CLOSED] = "closed",   [SESSION_REVOKED] = "revoked",     [SESSION_FAILED] = "failed",
};

const char *session_kind_name(enum session_kind kind)
{
    return kind_names[kind];
}

const char *session_state_name(enum session_state state)
{
    return state_names[state];
}

void command_release(struct command *command)
{
    json_decref(command->arguments);
    json_decref(command->env);
    free((char *)command->cwd);
    free((char *)command->user);
    *command = (struct command){0};
}

static size_t json_size(const json_t *json)
{
    return json ? json_dumpb(json, NULL, 0, JSON_COMPACT) : 0;
}

static size_t command_size(const struct command *command)
{
    if (!command)
        return 0;
    return json_size(command->arguments) + json_size(command->env) + strlen(command->cwd ?: "");
}

int store_insert_session(struct store *store, const struct session_record *record,
                         const struct command *command, struct error *error)
{
    const char *protocol =
        record->target_port ? port_protocol_names[record->target_protocol] : NULL;

    if (STORE_RUN(store, error,
                  "INSERT INTO sessions (" COLUMNS ", command_size) "
                  "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0, 0, $11, $11, $12, $13, $14, "
                  "0, $15)",
                  SQL_TEXT(record->id), SQL_TEXT(record->tenant), SQL_TEXT(record->sandbox_id),
                  SQL_INT(record->ordinal), SQL_TEXT(kind_names[record->kind]),
                  SQL_TEXT(state_names[record->state]), SQL_INT(command && command->open_stdin),
                  SQL_INT(command ? command->columns : 0), SQL_TEXT(record->token_hash),
                  SQL_INT(record->token_expires_ms), SQL_INT(record->created_ms),
                  SQL_INT(record->expires_ms), SQL_INT(record->target_port), SQL_TEXT(protocol),
                  SQL_INT(command_size(command))) < 0)
        return -1;
    if (!command)
        return 0;
    return STORE_RUN(store, error,
                     "INSERT INTO commands (session_id, arguments, env, cwd, run_as, "
                     "terminal_rows, timeout_ns) VALUES ($1, $2, $3, $4, $5, $6, $7)",
                     SQL_TEXT(record->id), SQL_JSON(command->arguments), SQL_JSON(command->env),
                     SQL_TEXT(command->cwd), SQL_TEXT(command->user), SQL_INT(command->rows),
                     SQL_INT(command->timeout_ns));
}

int store_update_session(struct store *store, const struct session_record *record,
                         struct error *error)
{
    if (STORE_RUN(store, error,
                  "UPDATE sessions SET state = $2, token_hash = $3, token_expires_at = $4, "
                  "attach_count = $5, first_attached_at = $6, updated_at = $7 WHERE id = $1",
                  SQL_TEXT(record->id), SQL_TEXT(state_names[record->state]),
                  SQL_TEXT(record->token_hash), SQL_INT(record->token_expires_ms),
                  SQL_INT(record->attach_count), SQL_INT(record->first_attached_ms),
                  SQL_INT(record->updated_ms)) < 0)
        return -1;
    if (record->state == SESSION_PENDING || record->state == SESSION_ATTACHING)
        return 0;
    return STORE_RUN(store, error,
                     "UPDATE commands SET env = NULL WHERE session_id = $1 AND env IS NOT NULL",
                     SQL_TEXT(record->id));
}

static int next_record(struct rows *rows, struct session_record *record, struct error *error)
{
    int found = rows_next(rows, error);
    if (found <= 0)
        return found;

    int kind = rows_name(rows, 4, kind_names, SESSION_KIND_COUNT);
    int state = rows_name(rows, 5, state_names, SESSION_STATE_COUNT);
    int protocol =
        kind == SESSION_PORT ? rows_name(rows, 16, port_protocol_names, PORT_PROTOCOL_COUNT) : 0;
    if (kind < 0 || state < 0 || protocol < 0)
        return FAIL(error, ERROR_INTERNAL, "the record of %s is damaged", rows_text(rows, 0));

    *record = (struct session_record){
        .ordinal = rows_int(rows, 3),
        .kind = kind,
        .state = state,
        .takes_input = rows_int(rows, 6) || rows_int(rows, 7),
        .has_terminal = rows_int(rows, 7),
        .token_expires_ms = rows_int(rows, 9),
        .attach_count = rows_int(rows, 10),
        .first_attached_ms = rows_int(rows, 11),
        .created_ms = rows_int(rows, 12),
        .updated_ms = rows_int(rows, 13),
        .expires_ms = rows_int(rows, 14),
        .target_port = (uint16_t)rows_int(rows, 15),
        .target_protocol = protocol,
        .is_rewound = rows_int(rows, 17),
    };
    text_copy(record->id, sizeof(record->id), rows_text(rows, 0));
    text_copy(record->tenant, sizeof(record->tenant), rows_text(rows, 1));
    text_copy(record->sandbox_id, sizeof(record->sandbox_id), rows_text(rows, 2));
    text_copy(record->token_hash, sizeof(record->token_hash), rows_text(rows, 8));
    return 1;
}

int store_get_session(struct store *store, const char *id, struct session_record *record,
                      struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT " COLUMNS " FROM sessions WHERE id = $1", SQL_TEXT(id));

    return next_record(&rows, record, error);
}

int store_get_session_by_token(struct store *store, const char *token_hash,
                               struct session_record *record, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(
        store, "SELECT " COLUMNS " FROM sessions WHERE token_hash = $1", SQL_TEXT(token_hash));

    return next_record(&rows, record, error);
}

int store_get_command(struct store *store, const char *sandbox_id, const char *session_id,
                      struct command *command, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(
        store,
        "SELECT arguments, env, cwd, run_as, open_stdin, terminal_columns, terminal_rows, "
        "timeout_ns FROM sessions JOIN commands ON session_id = id "
        "WHERE id = $1 AND sandbox_id = $2",
        SQL_TEXT(session_id), SQL_TEXT(sandbox_id));

    int found = rows_next(&rows, error);
    if (found <= 0)
        return found;
    *command = (struct command){
        .arguments = rows_json(&rows, 0),
        .env = rows_json(&rows, 1),
        .cwd = rows_text_copy(&rows, 2),
        .user = rows_text_copy(&rows, 3),
        .open_stdin = rows_int(&rows, 4),
        .columns = (uint32_t)rows_int(&rows, 5),
        .rows = (uint32_t)rows_int(&rows, 6),
        .timeout_ns = (uint64_t)rows_int(&rows, 7),
    };
    return 1;
}

int store_list_sessions(struct store *store, const char *sandbox_id, const char *kind,
                        int64_t before, int limit, struct session_record *records,
                        struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store,
                     "SELECT " COLUMNS " FROM sessions WHERE sandbox_id = $1 AND ordinal < $2 "
                     "AND kind = COALESCE($3, kind) ORDER BY ordinal DESC LIMIT $4",
                     SQL_TEXT(sandbox_id), SQL_INT(before), SQL_TEXT(kind), SQL_INT(limit));
    int count = 0;
    int found = 0;

    while (count < limit && (found = next_record(&rows, &records[count], error)) > 0)
        count++;
    return found < 0 ? -1 : count;
}

int store_count_sessions(struct store *store, const char *sandbox_id, uint64_t *commands_size,
                         struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(
        store, "SELECT COUNT(*), SUM(command_size) FROM sessions WHERE sandbox_id = $1",
        SQL_TEXT(sandbox_id));

    if (rows_next(&rows, error) < 0)
        return -1;
    *commands_size = (uint64_t)rows_int(&rows, 1);
    return (int)rows_int(&rows, 0);
}

int store_evict_session(struct store *store, const char *sandbox_id, uint64_t size_min,
                        struct error *error)
{
    return STORE_RUN(store, error,
                     "DELETE FROM sessions WHERE id = (SELECT id FROM sessions "
                     "WHERE sandbox_id = $1 AND command_size >= $3 AND "
                     "(state IN ('closed', 'revoked', 'failed') OR expires_at <= $2 OR "
                     "((state = 'pending' OR kind = 'port') AND token_expires_at <= $2)) "
                     "ORDER BY ordinal LIMIT 1)",
                     SQL_TEXT(sandbox_id), SQL_INT(clock_wall_ms()), SQL_INT(size_min));
}

int store_delete_expired_sessions(struct store *store, struct error *error)
{
    return STORE_RUN(
        store, error,
        "DELETE FROM sessions WHERE expires_at <= $1 AND (state <> 'open' OR kind = 'port')",
        SQL_INT(clock_wall_ms()));
}

int store_rewind_sessions(struct store *store, const char *sandbox_id, struct error *error)
{
    return STORE_RUN(store, error, "UPDATE sessions SET is_rewound = 1 WHERE sandbox_id = $1",
                     SQL_TEXT(sandbox_id));
}

int store_settle_session(struct store *store, const char *id, struct error *error)
{
    return STORE_RUN(store, error, "UPDATE sessions SET is_rewound = 0 WHERE id = $1",
                     SQL_TEXT(id));
}

int store_delete_sessions_of(struct store *store, const char *sandbox_id, struct error *error)
{
    return STORE_RUN(store, error, "DELETE FROM sessions WHERE sandbox_id = $1",
                     SQL_TEXT(sandbox_id));
}
