#include "store/tenants.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/query.h"

#define TENANT_COLUMNS "name, max_sandboxes, max_vcpu, max_memory_mib, max_disk_mib, created_at"
#define KEY_COLUMNS "id, tenant, name, hint, is_admin, created_at"

int store_ensure_tenant(struct store *store, const char *name, struct error *error)
{
    return STORE_RUN(store, error,
                     "INSERT INTO tenants (" TENANT_COLUMNS ") VALUES ($1, $2, $2, $2, $2, $3) "
                     "ON CONFLICT (name) DO NOTHING",
                     SQL_TEXT(name), SQL_INT(LIMIT_DEFAULT), SQL_INT(clock_wall_ms()));
}

int store_set_tenant_limits(struct store *store, const char *name,
                            const struct tenant_limits *limits, struct error *error)
{
    return STORE_RUN(store, error,
                     "UPDATE tenants SET max_sandboxes = $2, max_vcpu = $3, max_memory_mib = $4, "
                     "max_disk_mib = $5 WHERE name = $1",
                     SQL_TEXT(name), SQL_INT(limits->sandboxes), SQL_INT(limits->vcpu),
                     SQL_INT(limits->memory_mib), SQL_INT(limits->disk_mib));
}

static int next_tenant(struct rows *rows, struct tenant_record *record, struct error *error)
{
    int found = rows_next(rows, error);
    if (found <= 0)
        return found;

    *record = (struct tenant_record){
        .limits = {rows_int(rows, 1), rows_int(rows, 2), rows_int(rows, 3), rows_int(rows, 4)},
        .created_ms = rows_int(rows, 5),
    };
    text_copy(record->name, sizeof(record->name), rows_text(rows, 0));
    return 1;
}

int store_get_tenant(struct store *store, const char *name, struct tenant_record *record,
                     struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(
        store, "SELECT " TENANT_COLUMNS " FROM tenants WHERE name = $1", SQL_TEXT(name));

    return next_tenant(&rows, record, error);
}

int store_list_tenants(struct store *store, const char *after, int limit,
                       struct tenant_record *records, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(
        store, "SELECT " TENANT_COLUMNS " FROM tenants WHERE name > $1 ORDER BY name LIMIT $2",
        SQL_TEXT(after), SQL_INT(limit));
    int count = 0;
    int found;

    while ((found = next_tenant(&rows, &records[count], error)) > 0)
        count++;
    return found < 0 ? -1 : count;
}

int store_insert_key(struct store *store, const struct key_record *record, const char *hash,
                     struct error *error)
{
    return STORE_RUN(store, error,
                     "INSERT INTO api_keys (" KEY_COLUMNS
                     ", hash) VALUES ($1, $2, $3, $4, $5, $6, $7)",
                     SQL_TEXT(record->id), SQL_TEXT(record->tenant), SQL_TEXT(record->name),
                     SQL_TEXT(record->hint), SQL_INT(record->admin), SQL_INT(record->created_ms),
                     SQL_TEXT(hash));
}

static int next_key(struct rows *rows, struct key_record *record, struct error *error)
{
    int found = rows_next(rows, error);
    if (found <= 0)
        return found;

    *record = (struct key_record){.admin = rows_int(rows, 4) == 1, .created_ms = rows_int(rows, 5)};
    text_copy(record->id, sizeof(record->id), rows_text(rows, 0));
    text_copy(record->tenant, sizeof(record->tenant), rows_text(rows, 1));
    text_copy(record->name, sizeof(record->name), rows_text(rows, 2));
    text_copy(record->hint, sizeof(record->hint), rows_text(rows, 3));
    return 1;
}

int store_find_key(struct store *store, const char *hash, struct key_record *record,
                   struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT " KEY_COLUMNS " FROM api_keys WHERE hash = $1", SQL_TEXT(hash));

    return next_key(&rows, record, error);
}

int store_list_keys(struct store *store, const char *tenant, const char *after, int limit,
                    struct key_record *records, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store,
                     "SELECT " KEY_COLUMNS " FROM api_keys "
                     "WHERE tenant = COALESCE($1, tenant) AND id > $2 ORDER BY id LIMIT $3",
                     SQL_TEXT(tenant), SQL_TEXT(after), SQL_INT(limit));
    int count = 0;
    int found;

    while ((found = next_key(&rows, &records[count], error)) > 0)
        count++;
    return found < 0 ? -1 : count;
}

int store_delete_key(struct store *store, const char *id, struct error *error)
{
    return STORE_RUN(store, error, "DELETE FROM api_keys WHERE id = $1", SQL_TEXT(id));
}

int store_has_admin_key(struct store *store, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT 1 FROM api_keys WHERE is_admin = 1 LIMIT 1");

    return rows_next(&rows, error);
}
