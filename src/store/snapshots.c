#include "store/snapshots.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/query.h"

#define COLUMNS                                                                                    \
    "id, tenant, sandbox_id, ordinal, name, tier, saved_state, blueprint, template, "              \
    "template_digest, default_user, env, created_at"

static const char *const tier_names[SNAPSHOT_TIER_COUNT] = {
    [SNAPSHOT_MANUAL] = "manual",
    [SNAPSHOT_ROLLING] = "rolling",
    [SNAPSHOT_LASTING] = "lasting",
};

const char *snapshot_tier_name(enum snapshot_tier tier)
{
    return tier_names[tier];
}

void snapshot_record_release(struct snapshot_record *record)
{
    free(record->tenant);
    free(record->name);
    json_decref(record->blueprint);
    free(record->template_name);
    free(record->template_digest);
    free(record->user);
    json_decref(record->env);
    *record = (struct snapshot_record){0};
}

int store_insert_snapshot(struct store *store, const struct snapshot_record *record,
                          struct error *error)
{
    return STORE_RUN(store, error,
                     "INSERT INTO snapshots (" COLUMNS ") "
                     "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
                     SQL_TEXT(record->id), SQL_TEXT(record->tenant), SQL_TEXT(record->sandbox_id),
                     SQL_INT(record->ordinal), SQL_TEXT(record->name),
                     SQL_TEXT(tier_names[record->tier]), SQL_TEXT(record->saved),
                     SQL_JSON(record->blueprint), SQL_TEXT(record->template_name),
                     SQL_TEXT(record->template_digest), SQL_TEXT(record->user),
                     SQL_JSON(record->env), SQL_INT(record->created_ms));
}

int store_delete_snapshot(struct store *store, const char *id, struct error *error)
{
    return STORE_RUN(store, error, "DELETE FROM snapshots WHERE id = $1", SQL_TEXT(id));
}

int store_load_snapshots(struct store *store,
                         void (*visit)(void *context, struct snapshot_record *record),
                         void *context, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT " COLUMNS " FROM snapshots ORDER BY ordinal");
    int found;

    while ((found = rows_next(&rows, error)) > 0) {
        int tier = rows_name(&rows, 5, tier_names, SNAPSHOT_TIER_COUNT);
        struct snapshot_record record = {
            .tenant = rows_text_copy(&rows, 1),
            .ordinal = rows_int(&rows, 3),
            .name = rows_text_copy(&rows, 4),
            .tier = tier < 0 ? SNAPSHOT_MANUAL : tier,
            .blueprint = rows_json(&rows, 7),
            .template_name = rows_text_copy(&rows, 8),
            .template_digest = rows_text_copy(&rows, 9),
            .user = rows_text_copy(&rows, 10),
            .env = rows_json(&rows, 11),
            .created_ms = rows_int(&rows, 12),
        };

        text_copy(record.id, sizeof(record.id), rows_text(&rows, 0));
        text_copy(record.sandbox_id, sizeof(record.sandbox_id), rows_text(&rows, 2));
        text_copy(record.saved, sizeof(record.saved), rows_text(&rows, 6));
        visit(context, &record);
    }
    return found;
}
