#include "store/terms.h"

#include "base/text.h"
#include "store/query.h"

#define COLUMNS                                                                                    \
    "sandbox_id, length_ms, ends_at, review_at, ending, wakes_on_access, has_public_ports, "       \
    "masked_host"

static const char *const ending_names[ENDING_COUNT] = {
    [ENDING_DELETE] = "delete",
    [ENDING_SUSPEND] = "suspend",
    [ENDING_STOP] = "stop",
};

int store_put_terms(struct store *store, const char *sandbox_id, const struct terms_record *record,
                    struct error *error)
{
    return STORE_RUN(store, error,
                     "INSERT INTO terms (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8) "
                     "ON CONFLICT (sandbox_id) DO UPDATE SET length_ms = $2, ends_at = $3, "
                     "review_at = $4, ending = $5, wakes_on_access = $6, has_public_ports = $7, "
                     "masked_host = $8",
                     SQL_TEXT(sandbox_id), SQL_INT(record->length_ms), SQL_INT(record->ends_ms),
                     SQL_INT(record->review_ms), SQL_TEXT(ending_names[record->ending]),
                     SQL_INT(record->wakes_on_access), SQL_INT(record->has_public_ports),
                     SQL_TEXT(record->masked_host));
}

int store_set_review(struct store *store, const char *sandbox_id, int64_t review_ms,
                     struct error *error)
{
    return STORE_RUN(store, error, "UPDATE terms SET review_at = $2 WHERE sandbox_id = $1",
                     SQL_TEXT(sandbox_id), SQL_INT(review_ms));
}

static int next_record(struct rows *rows, struct terms_record *record, struct error *error)
{
    int found = rows_next(rows, error);
    if (found <= 0)
        return found;

    int ending = rows_name(rows, 4, ending_names, ENDING_COUNT);
    if (ending < 0)
        return FAIL(error, ERROR_INTERNAL, "the terms of %s are damaged", rows_text(rows, 0));
    *record = (struct terms_record){
        .length_ms = rows_int(rows, 1),
        .ends_ms = rows_int(rows, 2),
        .review_ms = rows_int(rows, 3),
        .ending = ending,
        .wakes_on_access = rows_int(rows, 5),
        .has_public_ports = rows_int(rows, 6),
    };
    text_copy(record->masked_host, sizeof(record->masked_host), rows_text(rows, 7));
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
        store, "SELECT " COLUMNS " FROM terms WHERE review_at > 0 ORDER BY review_at LIMIT 1");
    int found = next_record(&rows, record, error);

    if (found > 0)
        text_copy(sandbox_id, ID_SIZE, rows_text(&rows, 0));
    return found;
}
