#include "store/idempotency.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/query.h"

int store_find_idempotent(struct store *store, const struct idempotency *request,
                          char result[ID_SIZE], struct error *error)
{
    if (!request)
        return 0;

    AUTO_ROWS struct rows rows =
        STORE_SELECT(store,
                     "SELECT fingerprint, result FROM idempotency_keys "
                     "WHERE tenant = $1 AND route = $2 AND key = $3 AND expires_at > $4",
                     SQL_TEXT(request->tenant), SQL_TEXT(request->route), SQL_TEXT(request->key),
                     SQL_INT(clock_wall_ms()));
    int found = rows_next(&rows, error);
    if (found <= 0)
        return found;
    if (!text_equal(rows_text(&rows, 0), request->fingerprint))
        return FAIL(error, ERROR_CONFLICT, "this Idempotency-Key was used for a different request");
    text_copy(result, ID_SIZE, rows_text(&rows, 1));
    return 1;
}

int store_put_idempotent(struct store *store, const struct idempotency *request, const char *result,
                         int64_t lifetime_ms, struct error *error)
{
    if (!request)
        return 0;
    return STORE_RUN(store, error,
                     "INSERT INTO idempotency_keys (tenant, route, key, fingerprint, result, "
                     "expires_at) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (tenant, route, key) "
                     "DO UPDATE SET fingerprint = $4, result = $5, expires_at = $6",
                     SQL_TEXT(request->tenant), SQL_TEXT(request->route), SQL_TEXT(request->key),
                     SQL_TEXT(request->fingerprint), SQL_TEXT(result),
                     SQL_INT(clock_wall_ms() + lifetime_ms));
}

int store_delete_expired_idempotent(struct store *store, struct error *error)
{
    return STORE_RUN(store, error, "DELETE FROM idempotency_keys WHERE expires_at <= $1",
                     SQL_INT(clock_wall_ms()));
}

int store_trim_tenants_idempotent(struct store *store, int kept, struct error *error)
{
    return store_run_for_tenants(
        store,
        "DELETE FROM idempotency_keys WHERE tenant = $1 AND expires_at <= ("
        "SELECT expires_at FROM idempotency_keys WHERE tenant = $1 "
        "ORDER BY expires_at DESC LIMIT 1 OFFSET $2)",
        SQL_VALUES(SQL_INT(kept)), error);
}
