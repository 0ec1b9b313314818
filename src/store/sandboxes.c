#include "store/sandboxes.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/query.h"

#define COLUMNS                                                                                    \
    "id, tenant, ordinal, name, state, failure, template, template_digest, base, runtime, "        \
    "isolation, default_user, env, metadata, requested_vcpu, requested_memory_mib, "               \
    "requested_disk_mib, vcpu, memory_mib, disk_mib, created_at, updated_at, network_policy, "     \
    "grants"

static const char *const state_names[SANDBOX_STATE_COUNT] = {
    [SANDBOX_CREATING] = "creating", [SANDBOX_STARTING] = "starting", [SANDBOX_RUNNING] = "running",
    [SANDBOX_DELETING] = "deleting", [SANDBOX_DELETED] = "deleted",   [SANDBOX_FAILED] = "failed",
};

const char *sandbox_state_name(enum sandbox_state state)
{
    return state_names[state];
}

enum sandbox_state sandbox_state_from_name(const char *name)
{
    for (enum sandbox_state state = 0; state < SANDBOX_STATE_COUNT; state++) {
        if (text_equal(name, state_names[state]))
            return state;
    }
    return SANDBOX_FAILED;
}

void sandbox_record_release(struct sandbox_record *record)
{
    free(record->tenant);
    free(record->name);
    free(record->failure);
    free(record->template_name);
    free(record->template_digest);
    free(record->base);
    free(record->runtime);
    free(record->isolation);
    free(record->user);
    json_decref(record->env);
    json_decref(record->metadata);
    json_decref(record->network_policy);
    json_decref(record->grants);
    *record = (struct sandbox_record){0};
}

int store_insert_sandbox(struct store *store, const struct sandbox_record *record,
                         struct error *error)
{
    return STORE_RUN(
        store, error,
        "INSERT INTO sandboxes (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, "
        "$12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24)",
        SQL_TEXT(record->id), SQL_TEXT(record->tenant), SQL_INT(record->ordinal),
        SQL_TEXT(record->name), SQL_TEXT(state_names[record->state]), SQL_TEXT(record->failure),
        SQL_TEXT(record->template_name), SQL_TEXT(record->template_digest), SQL_TEXT(record->base),
        SQL_TEXT(record->runtime), SQL_TEXT(record->isolation), SQL_TEXT(record->user),
        SQL_JSON(record->env), SQL_JSON(record->metadata), SQL_INT(record->requested.vcpu),
        SQL_INT(record->requested.memory_mib), SQL_INT(record->requested.disk_mib),
        SQL_INT(record->shape.vcpu), SQL_INT(record->shape.memory_mib),
        SQL_INT(record->shape.disk_mib), SQL_INT(record->created_ms), SQL_INT(record->updated_ms),
        SQL_JSON(record->network_policy), SQL_JSON(record->grants));
}

int store_update_sandbox(struct store *store, const struct sandbox_record *record,
                         struct error *error)
{
    return STORE_RUN(store, error,
                     "UPDATE sandboxes SET state = $2, failure = $3, metadata = $4, "
                     "requested_vcpu = $5, requested_memory_mib = $6, updated_at = $7, "
                     "network_policy = $8 WHERE id = $1",
                     SQL_TEXT(record->id), SQL_TEXT(state_names[record->state]),
                     SQL_TEXT(record->failure), SQL_JSON(record->metadata),
                     SQL_INT(record->requested.vcpu), SQL_INT(record->requested.memory_mib),
                     SQL_INT(record->updated_ms), SQL_JSON(record->network_policy));
}

int store_delete_sandbox(struct store *store, const char *id, struct error *error)
{
    return STORE_RUN(store, error, "DELETE FROM sandboxes WHERE id = $1", SQL_TEXT(id));
}

static struct shape read_shape(const struct rows *rows, int column)
{
    return (struct shape){
        .vcpu = (uint32_t)rows_int(rows, column),
        .memory_mib = (uint32_t)rows_int(rows, column + 1),
        .disk_mib = (uint32_t)rows_int(rows, column + 2),
    };
}

int store_load_sandboxes(struct store *store,
                         void (*visit)(void *context, struct sandbox_record *record), void *context,
                         struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT " COLUMNS " FROM sandboxes ORDER BY ordinal");
    int found;

    while ((found = rows_next(&rows, error)) > 0) {
        struct sandbox_record record = {
            .tenant = rows_text_copy(&rows, 1),
            .ordinal = rows_int(&rows, 2),
            .name = rows_text_copy(&rows, 3),
            .state = sandbox_state_from_name(rows_text(&rows, 4)),
            .failure = rows_text_copy(&rows, 5),
            .template_name = rows_text_copy(&rows, 6),
            .template_digest = rows_text_copy(&rows, 7),
            .base = rows_text_copy(&rows, 8),
            .runtime = rows_text_copy(&rows, 9),
            .isolation = rows_text_copy(&rows, 10),
            .user = rows_text_copy(&rows, 11),
            .env = rows_json(&rows, 12),
            .metadata = rows_json(&rows, 13),
            .requested = read_shape(&rows, 14),
            .shape = read_shape(&rows, 17),
            .created_ms = rows_int(&rows, 20),
            .updated_ms = rows_int(&rows, 21),
            .network_policy = rows_json(&rows, 22),
            .grants = rows_json(&rows, 23),
        };
        text_copy(record.id, sizeof(record.id), rows_text(&rows, 0));
        visit(context, &record);
    }
    return found;
}

int store_list_sandboxes(struct store *store, const char *tenant, int64_t before, int limit,
                         char (*ids)[ID_SIZE], struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(store,
                                              "SELECT id FROM sandboxes WHERE tenant = $1 AND "
                                              "ordinal < $2 ORDER BY ordinal DESC LIMIT $3",
                                              SQL_TEXT(tenant), SQL_INT(before), SQL_INT(limit));
    int count = 0;
    int found;

    while ((found = rows_next(&rows, error)) > 0)
        text_copy(ids[count++], ID_SIZE, rows_text(&rows, 0));
    return found < 0 ? -1 : count;
}
