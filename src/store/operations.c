#include "store/operations.h"

#include "base/text.h"
#include "store/query.h"

#define COLUMNS                                                                                    \
    "id, tenant, sandbox_id, kind, state, sandbox_state, error_code, error_message, "              \
    "error_reason, created_at, started_at, completed_at, arguments, was_needless"

static const char *const kind_names[OPERATION_KIND_COUNT] = {
    [OPERATION_CREATE] = "create",
    [OPERATION_UPDATE] = "update",
    [OPERATION_DELETE] = "delete",
    [OPERATION_PAUSE] = "pause",
    [OPERATION_RESUME] = "resume",
    [OPERATION_SUSPEND] = "suspend",
    [OPERATION_RESTORE] = "restore",
    [OPERATION_WAKE] = "wake",
    [OPERATION_STOP] = "stop",
    [OPERATION_KILL] = "kill",
    [OPERATION_START] = "start",
    [OPERATION_CHECKPOINT] = "checkpoint",
    [OPERATION_ROLLBACK] = "rollback",
    [OPERATION_FORK] = "fork",
    [OPERATION_ENABLE_SNAPSHOTS] = "enable_snapshots",
    [OPERATION_DISABLE_SNAPSHOTS] = "disable_snapshots",
};

static const char *const state_names[OPERATION_STATE_COUNT] = {
    [OPERATION_QUEUED] = "queued",       [OPERATION_RUNNING] = "running",
    [OPERATION_SUCCEEDED] = "succeeded", [OPERATION_FAILED] = "failed",
    [OPERATION_CANCELED] = "canceled",   [OPERATION_EXPIRED] = "expired",
};

const char *operation_kind_name(enum operation_kind kind)
{
    return kind_names[kind];
}

const char *operation_state_name(enum operation_state state)
{
    return state_names[state];
}

static json_t *arguments_to_json(const struct operation_arguments *arguments)
{
    return json_pack("{ss si sb sb sb}", "snapshot", arguments->snapshot, "count", arguments->count,
                     "restarts", arguments->restarts, "automatic", arguments->is_automatic,
                     "lasting", arguments->is_lasting);
}

static struct operation_arguments arguments_from_json(const json_t *json)
{
    const char *snapshot = json_string_value(json_object_get(json, "snapshot"));
    struct operation_arguments arguments = {
        .count = (uint32_t)json_integer_value(json_object_get(json, "count")),
        .restarts = json_is_true(json_object_get(json, "restarts")),
        .is_automatic = json_is_true(json_object_get(json, "automatic")),
        .is_lasting = json_is_true(json_object_get(json, "lasting")),
    };

    text_copy(arguments.snapshot, sizeof(arguments.snapshot), snapshot ? snapshot : "");
    return arguments;
}

int store_put_operation(struct store *store, const struct operation_record *record,
                        struct error *error)
{
    AUTO_JSON json_t *arguments = arguments_to_json(&record->arguments);

    return STORE_RUN(
        store, error,
        "INSERT INTO operations (" COLUMNS ") "
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) "
        "ON CONFLICT (id) DO UPDATE SET state = $5, sandbox_state = $6, error_code = $7, "
        "error_message = $8, error_reason = $9, started_at = $11, completed_at = $12, was_needless "
        "= $14",
        SQL_TEXT(record->id), SQL_TEXT(record->tenant), SQL_TEXT(record->sandbox_id),
        SQL_TEXT(kind_names[record->kind]), SQL_TEXT(state_names[record->state]),
        SQL_TEXT(sandbox_state_name(record->sandbox_state)), SQL_INT(record->error_code),
        SQL_TEXT(record->error_message), SQL_TEXT(record->error_reason),
        SQL_INT(record->created_ms), SQL_INT(record->started_ms), SQL_INT(record->completed_ms),
        SQL_JSON(arguments), SQL_INT(record->was_needless));
}

static int next_record(struct rows *rows, struct operation_record *record, struct error *error)
{
    int found = rows_next(rows, error);
    if (found <= 0)
        return found;

    int kind = rows_name(rows, 3, kind_names, OPERATION_KIND_COUNT);
    int state = rows_name(rows, 4, state_names, OPERATION_STATE_COUNT);
    int64_t code = rows_int(rows, 6);
    if (kind < 0 || state < 0 || code < 0 || code >= ERROR_CODE_END)
        return FAIL(error, ERROR_INTERNAL, "the record of %s is damaged", rows_text(rows, 0));

    AUTO_JSON json_t *arguments = rows_json(rows, 12);
    *record = (struct operation_record){
        .kind = kind,
        .arguments = arguments_from_json(arguments),
        .was_needless = rows_int(rows, 13),
        .state = state,
        .sandbox_state = sandbox_state_from_name(rows_text(rows, 5)),
        .error_code = (enum error_code)code,
        .created_ms = rows_int(rows, 9),
        .started_ms = rows_int(rows, 10),
        .completed_ms = rows_int(rows, 11),
    };
    text_copy(record->id, sizeof(record->id), rows_text(rows, 0));
    text_copy(record->tenant, sizeof(record->tenant), rows_text(rows, 1));
    text_copy(record->sandbox_id, sizeof(record->sandbox_id), rows_text(rows, 2));
    text_copy(record->error_message, sizeof(record->error_message), rows_text(rows, 7));
    text_copy(record->error_reason, sizeof(record->error_reason), rows_text(rows, 8));
    return 1;
}

int store_get_operation(struct store *store, const char *tenant, const char *id,
                        struct operation_record *record, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT " COLUMNS " FROM operations WHERE id = $1 AND tenant = $2",
                     SQL_TEXT(id), SQL_TEXT(tenant));

    return next_record(&rows, record, error);
}

int store_load_unfinished_operations(struct store *store,
                                     void (*visit)(void *context,
                                                   const struct operation_record *record),
                                     void *context, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(
        store, "SELECT " COLUMNS " FROM operations WHERE completed_at = 0 ORDER BY created_at, id");
    struct operation_record record;
    int found;

    while ((found = next_record(&rows, &record, error)) > 0)
        visit(context, &record);
    return found;
}

int store_delete_operations_before(struct store *store, int64_t completed_ms, struct error *error)
{
    return STORE_RUN(store, error,
                     "DELETE FROM operations WHERE completed_at > 0 AND completed_at < $1",
                     SQL_INT(completed_ms));
}

int store_trim_tenants_operations(struct store *store, int kept, struct error *error)
{
    return store_run_for_tenants(
        store,
        "DELETE FROM operations WHERE tenant = $1 AND completed_at > 0 AND completed_at <= ("
        "SELECT completed_at FROM operations WHERE tenant = $1 "
        "ORDER BY completed_at DESC LIMIT 1 OFFSET $2)",
        SQL_VALUES(SQL_INT(kept)), error);
}
