#include "store/terms.h"

#include "base/text.h"
#include "store/query.h"

#define COLUMNS                                                                                    \
    "sandbox_id, length_ms, ending, retention_ms, wakes_on_access, has_public_ports, "             \
    "masked_host, state, ends_at, due_at"

static const char *const ending_names[ENDING_COUNT] = {
    [ENDING_DELETE] = "delete",
    [ENDING_SUSPEND] = "suspend",
    [ENDING_STOP] = "stop",
};

int store_put_terms(struct store *store, const char *sandbox_id, const struct terms_record *record,
                    struct error *error)
{
    return STORE_RUN(
        store, error,
        "INSERT INTO terms (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) "
        "ON CONFLICT (sandbox_id) DO UPDATE SET length_ms = $2, ending = $3, retention_ms = $4, "
        "wakes_on_access = $5, has_public_ports = $6, masked_host = $7, state = $8, ends_at = $9, "
        "due_at = $10",
        SQL_TEXT(sandbox_id), SQL_INT(record->length_ms), SQL_TEXT(ending_names[record->ending]),
        SQL_INT(record->retention_ms), SQL_INT(record->wakes_on_access),
        SQL_INT(record->has_public_ports), SQL_TEXT(record->masked_host),
        SQL_TEXT(sandbox_state_name(record->state)), SQL_INT(record->ends_ms),
        SQL_INT(record->due_ms));
}

static int next_record(struct rows *rows, struct terms_record *record, struct error *error)
{
    int found = rows_next(rows, error);
    if (found <= 0)
        return found;

    int ending = rows_name(rows, 2, ending_names, ENDING_COUNT);
    if (ending < 0)
        return FAIL(error, ERROR_INTERNAL, "the terms of %s are damaged", rows_text(rows, 0));
    *record = (struct terms_record){
        .length_ms = rows_int(rows, 1),
        .ending = ending,
        .retention_ms = rows_int(rows, 3),
        .wakes_on_access = rows_int(rows, 4),
        .has_public_ports = rows_int(rows, 5),
        .state = sandbox_state_from_name(rows_text(rows, 7)),
        .ends_ms = rows_int(rows, 8),
        .due_ms = rows_int(rows, 9),
    };
    text_copy(record->masked_host, sizeof(record->masked_host), rows_text(rows, 6));
    return 1;
}

int store_get_terms(struct store *store, const char *sandbox_id, struct terms_record *record,
                    struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(
        store, "SELECT " COLUMNS " FROM terms WHERE sandbox_id = $1", SQL_TEXT(sandbox_id));

    return next_record(&rows, record, error);
}

int store_next_terms(struct store *store, char sandbox_id[ID_SIZE], struct terms_record *record,
                     struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(
        store, "SELECT " COLUMNS " FROM terms WHERE due_at > 0 ORDER BY due_at LIMIT 1");
    int found = next_record(&rows, record, error);

    if (found > 0)
        text_copy(sandbox_id, ID_SIZE, rows_text(&rows, 0));
    return found;
}
