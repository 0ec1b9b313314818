#include "store/audit.h"

#include "store/query.h"

#define COLUMNS "ordinal, tenant, source, action, sandbox_id, happened_at, details"
#define NEWEST_FIRST " ORDER BY ordinal DESC"
#define OLDEST_FIRST " ORDER BY ordinal"

int store_insert_audit(struct store *store, const struct audit_record *record, struct error *error)
{
    return STORE_RUN(store, error,
                     "INSERT INTO audit_events (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7)",
                     SQL_INT(record->ordinal), SQL_TEXT(record->tenant), SQL_TEXT(record->source),
                     SQL_TEXT(record->action), SQL_TEXT(record->sandbox_id),
                     SQL_INT(record->time_ms), SQL_JSON(record->details));
}

int store_last_audit_ordinal(struct store *store, int64_t *ordinal, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(store, "SELECT MAX(ordinal) FROM audit_events");

    if (rows_next(&rows, error) < 0)
        return -1;
    *ordinal = rows_int(&rows, 0);
    return 0;
}

#define MATCHES                                                                                    \
    "ordinal < $2 AND ordinal > $4 AND source = COALESCE($5, source) AND "                         \
    "action = COALESCE($6, action)"
#define OF_TENANT(order)                                                                           \
    "SELECT " COLUMNS " FROM audit_events WHERE tenant = $1 AND " MATCHES order " LIMIT $3"
/* The inner query reads only an index, and spares a walk through all of the tenant's events. */
#define OF_SANDBOX(order)                                                                          \
    "SELECT " COLUMNS " FROM audit_events WHERE tenant = $1 AND ordinal IN ("                      \
    "SELECT ordinal FROM audit_events WHERE sandbox_id = $7 AND " MATCHES order " LIMIT $3)" order
#define BOUNDS(query)                                                                              \
    SQL_TEXT((query)->tenant), SQL_INT((query)->before), SQL_INT((query)->limit),                  \
        SQL_INT((query)->after), SQL_TEXT((query)->source), SQL_TEXT((query)->action)

static struct rows select_events(struct store *store, const struct audit_query *query)
{
    if (!query->sandbox_id)
        return store_select(
            store, query->is_oldest_first ? OF_TENANT(OLDEST_FIRST) : OF_TENANT(NEWEST_FIRST),
            SQL_VALUES(BOUNDS(query)));
    return store_select(
        store, query->is_oldest_first ? OF_SANDBOX(OLDEST_FIRST) : OF_SANDBOX(NEWEST_FIRST),
        SQL_VALUES(BOUNDS(query), SQL_TEXT(query->sandbox_id)));
}

int store_list_audit(struct store *store, const struct audit_query *query, audit_visitor *visit,
                     void *context, struct error *error)
{
    AUTO_ROWS struct rows rows = select_events(store, query);
    int found;

    while ((found = rows_next(&rows, error)) > 0) {
        AUTO_JSON json_t *details = rows_json(&rows, 6);

        visit(context, &(struct audit_record){
                           .ordinal = rows_int(&rows, 0),
                           .tenant = rows_text(&rows, 1),
                           .source = rows_text(&rows, 2),
                           .action = rows_text(&rows, 3),
                           .sandbox_id = rows_text(&rows, 4),
                           .time_ms = rows_int(&rows, 5),
                           .details = details,
                       });
    }
    return found;
}

int store_delete_audit_before(struct store *store, int64_t ordinal, struct error *error)
{
    return STORE_RUN(store, error, "DELETE FROM audit_events WHERE ordinal < $1", SQL_INT(ordinal));
}

/* Of the events that meet the condition, all but the newest $3. */
#define TRIM(condition)                                                                            \
    "DELETE FROM audit_events WHERE " condition " AND ordinal <= ("                                \
    "SELECT ordinal FROM audit_events WHERE " condition NEWEST_FIRST " LIMIT 1 OFFSET $3)"

int store_trim_sandbox_audit(struct store *store, const char *sandbox_id, const char *action,
                             int kept, struct error *error)
{
    return STORE_RUN(store, error, TRIM("sandbox_id = $1 AND action = $2"), SQL_TEXT(sandbox_id),
                     SQL_TEXT(action), SQL_INT(kept));
}

int store_trim_tenants_audit(struct store *store, const char *source, int kept, struct error *error)
{
    return store_run_for_tenants(store, TRIM("tenant = $1 AND source = $2"),
                                 SQL_VALUES(SQL_TEXT(source), SQL_INT(kept)), error);
}
