#include "store/secrets.h"

#include <stdlib.h>

#include "base/text.h"
#include "store/query.h"

#define COLUMNS                                                                                    \
    "id, tenant, name, hosts, sealed, version, per_minute, expires_at, created_at, updated_at, "   \
    "deleted_at, metadata"
#define SELECT_SECRETS "SELECT " COLUMNS " FROM secrets "

void secret_record_release(struct secret_record *record)
{
    json_decref(record->hosts);
    json_decref(record->metadata);
    free(record->sealed);
    *record = (struct secret_record){0};
}

int store_put_secret(struct store *store, const struct secret_record *record, struct error *error)
{
    return STORE_RUN(
        store, error,
        "INSERT INTO secrets (" COLUMNS ") "
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) "
        "ON CONFLICT (id) DO UPDATE SET hosts = $4, sealed = $5, version = $6, per_minute = $7, "
        "expires_at = $8, updated_at = $10, deleted_at = $11, metadata = $12",
        SQL_TEXT(record->id), SQL_TEXT(record->tenant), SQL_TEXT(record->name),
        SQL_JSON(record->hosts), SQL_TEXT(record->sealed), SQL_INT(record->version),
        SQL_INT(record->per_minute), SQL_INT(record->expires_ms), SQL_INT(record->created_ms),
        SQL_INT(record->updated_ms), SQL_INT(record->deleted_ms), SQL_JSON(record->metadata));
}

static int next_secret(struct rows *rows, struct secret_record *record, struct error *error)
{
    int found = rows_next(rows, error);
    if (found <= 0)
        return found;

    *record = (struct secret_record){
        .hosts = rows_json(rows, 3),
        .sealed = rows_text_copy(rows, 4),
        .version = rows_int(rows, 5),
        .per_minute = rows_int(rows, 6),
        .expires_ms = rows_int(rows, 7),
        .created_ms = rows_int(rows, 8),
        .updated_ms = rows_int(rows, 9),
        .deleted_ms = rows_int(rows, 10),
        .metadata = rows_json(rows, 11),
    };
    text_copy(record->id, sizeof(record->id), rows_text(rows, 0));
    text_copy(record->tenant, sizeof(record->tenant), rows_text(rows, 1));
    text_copy(record->name, sizeof(record->name), rows_text(rows, 2));
    return 1;
}

int store_get_secret(struct store *store, const char *tenant, const char *id,
                     struct secret_record *record, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(store, SELECT_SECRETS "WHERE tenant = $1 AND id = $2",
                                              SQL_TEXT(tenant), SQL_TEXT(id));

    return next_secret(&rows, record, error);
}

int store_find_secret(struct store *store, const char *tenant, const char *name,
                      struct secret_record *record, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, SELECT_SECRETS "WHERE tenant = $1 AND name = $2 AND deleted_at = 0",
                     SQL_TEXT(tenant), SQL_TEXT(name));

    return next_secret(&rows, record, error);
}

int store_get_any_secret(struct store *store, struct secret_record *record, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(store, SELECT_SECRETS "LIMIT 1");

    return next_secret(&rows, record, error);
}

int store_list_secrets(struct store *store, const char *tenant, const char *after, int limit,
                       struct secret_record *records, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(
        store,
        SELECT_SECRETS "WHERE tenant = $1 AND name > $2 AND deleted_at = 0 ORDER BY name LIMIT $3",
        SQL_TEXT(tenant), SQL_TEXT(after), SQL_INT(limit));
    int count = 0;
    int found;

    while ((found = next_secret(&rows, &records[count], error)) > 0)
        count++;
    return found < 0 ? -1 : count;
}

int store_count_secrets(struct store *store, const char *tenant, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT COUNT(*) FROM secrets WHERE tenant = $1 AND deleted_at = 0",
                     SQL_TEXT(tenant));

    return rows_next(&rows, error) < 0 ? -1 : (int)rows_int(&rows, 0);
}

int store_purge_secrets(struct store *store, struct error *error)
{
    return STORE_RUN(store, error,
                     "DELETE FROM secrets WHERE deleted_at > 0 AND NOT EXISTS ("
                     "SELECT 1 FROM sandboxes WHERE sandboxes.tenant = secrets.tenant "
                     "AND (grants LIKE '%' || secrets.id || '%' "
                     "OR network_policy LIKE '%' || secrets.id || '%'))");
}
