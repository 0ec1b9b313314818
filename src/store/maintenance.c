#include "store/maintenance.h"

#include "store/query.h"

int store_get_maintenance(struct store *store, int64_t *began_ms, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(store, "SELECT began_at FROM maintenance");
    int found = rows_next(&rows, error);

    *began_ms = found > 0 ? rows_int(&rows, 0) : 0;
    return found < 0 ? -1 : 0;
}

int store_put_maintenance(struct store *store, int64_t began_ms, struct error *error)
{
    if (STORE_RUN(store, error, "DELETE FROM maintenance") < 0)
        return -1;
    if (began_ms == 0)
        return 0;
    return STORE_RUN(store, error, "INSERT INTO maintenance VALUES ($1)", SQL_INT(began_ms));
}

int store_insert_absentee(struct store *store, const char *sandbox_id, enum sandbox_state state,
                          struct error *error)
{
    return STORE_RUN(store, error, "INSERT INTO absentees VALUES ($1, $2) ON CONFLICT DO NOTHING",
                     SQL_TEXT(sandbox_id), SQL_TEXT(sandbox_state_name(state)));
}

int store_delete_absentee(struct store *store, const char *sandbox_id, struct error *error)
{
    return STORE_RUN(store, error, "DELETE FROM absentees WHERE sandbox_id = $1",
                     SQL_TEXT(sandbox_id));
}

int store_load_absentees(struct store *store,
                         void (*visit)(void *context, const char *sandbox_id,
                                       enum sandbox_state state),
                         void *context, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT sandbox_id, state FROM absentees ORDER BY sandbox_id");
    int found;

    while ((found = rows_next(&rows, error)) > 0)
        visit(context, rows_text(&rows, 0), sandbox_state_from_name(rows_text(&rows, 1)));
    return found;
}
