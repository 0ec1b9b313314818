#include "store/sandboxes.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/query.h"
#include "store/snapshots.h"

#define COLUMNS                                                                                    \
    "id, tenant, ordinal, name, state, failure, template, template_digest, blueprint, "            \
    "saved_state, idle_policy, default_user, env, metadata, requested_vcpu, "                      \
    "requested_memory_mib, requested_disk_mib, vcpu, memory_mib, disk_mib, created_at, "           \
    "updated_at, network_policy, grants, accessed_at, commanded_at, rolling, forked_from"

static const char *const state_names[SANDBOX_STATE_COUNT] = {
    [SANDBOX_CREATING] = "creating",   [SANDBOX_RUNNING] = "running",
    [SANDBOX_PAUSED] = "paused",       [SANDBOX_SUSPENDED] = "suspended",
    [SANDBOX_STOPPED] = "stopped",     [SANDBOX_FAILED] = "failed",
    [SANDBOX_DELETING] = "deleting",   [SANDBOX_DELETED] = "deleted",
    [SANDBOX_STARTING] = "starting",   [SANDBOX_PAUSING] = "pausing",
    [SANDBOX_RESUMING] = "resuming",   [SANDBOX_SUSPENDING] = "suspending",
    [SANDBOX_RESTORING] = "restoring", [SANDBOX_STOPPING] = "stopping",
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
    json_decref(record->blueprint);
    free(record->user);
    json_decref(record->env);
    json_decref(record->metadata);
    json_decref(record->network_policy);
    json_decref(record->grants);
    json_decref(record->idle_policy);
    json_decref(record->rolling);
    free(record->forked_from);
    *record = (struct sandbox_record){0};
}

int store_insert_sandbox(struct store *store, const struct sandbox_record *record,
                         struct error *error)
{
    return STORE_RUN(
        store, error,
        "INSERT INTO sandboxes (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, "
        "$12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28)",
        SQL_TEXT(record->id), SQL_TEXT(record->tenant), SQL_INT(record->ordinal),
        SQL_TEXT(record->name), SQL_TEXT(state_names[record->state]), SQL_TEXT(record->failure),
        SQL_TEXT(record->template_name), SQL_TEXT(record->template_digest),
        SQL_JSON(record->blueprint), SQL_TEXT(record->saved), SQL_JSON(record->idle_policy),
        SQL_TEXT(record->user), SQL_JSON(record->env), SQL_JSON(record->metadata),
        SQL_INT(record->requested.vcpu), SQL_INT(record->requested.memory_mib),
        SQL_INT(record->requested.disk_mib), SQL_INT(record->shape.vcpu),
        SQL_INT(record->shape.memory_mib), SQL_INT(record->shape.disk_mib),
        SQL_INT(record->created_ms), SQL_INT(record->updated_ms), SQL_JSON(record->network_policy),
        SQL_JSON(record->grants), SQL_INT(record->accessed_ms), SQL_INT(record->commanded_ms),
        SQL_JSON(record->rolling), SQL_TEXT(record->forked_from));
}

int store_update_sandbox(struct store *store, const struct sandbox_record *record,
                         struct error *error)
{
    return STORE_RUN(store, error,
                     "UPDATE sandboxes SET state = $2, failure = $3, metadata = $4, "
                     "requested_vcpu = $5, requested_memory_mib = $6, updated_at = $7, "
                     "network_policy = $8, blueprint = $9, saved_state = $10, idle_policy = $11, "
                     "accessed_at = $12, commanded_at = $13, rolling = $14 WHERE id = $1",
                     SQL_TEXT(record->id), SQL_TEXT(state_names[record->state]),
                     SQL_TEXT(record->failure), SQL_JSON(record->metadata),
                     SQL_INT(record->requested.vcpu), SQL_INT(record->requested.memory_mib),
                     SQL_INT(record->updated_ms), SQL_JSON(record->network_policy),
                     SQL_JSON(record->blueprint), SQL_TEXT(record->saved),
                     SQL_JSON(record->idle_policy), SQL_INT(record->accessed_ms),
                     SQL_INT(record->commanded_ms), SQL_JSON(record->rolling));
}

int store_delete_sandbox(struct store *store, const char *id, struct error *error)
{
    if (STORE_RUN(store, error, "DELETE FROM snapshots WHERE sandbox_id = $1 AND tier <> $2",
                  SQL_TEXT(id), SQL_TEXT(snapshot_tier_name(SNAPSHOT_LASTING))) < 0)
        return -1;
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
            .blueprint = rows_json(&rows, 8),
            .idle_policy = rows_json(&rows, 10),
            .user = rows_text_copy(&rows, 11),
            .env = rows_json(&rows, 12),
            .metadata = rows_json(&rows, 13),
            .requested = read_shape(&rows, 14),
            .shape = read_shape(&rows, 17),
            .created_ms = rows_int(&rows, 20),
            .updated_ms = rows_int(&rows, 21),
            .network_policy = rows_json(&rows, 22),
            .grants = rows_json(&rows, 23),
            .accessed_ms = rows_int(&rows, 24),
            .commanded_ms = rows_int(&rows, 25),
            .rolling = rows_json(&rows, 26),
            .forked_from = rows_text_copy(&rows, 27),
        };
        text_copy(record.saved, sizeof(record.saved), rows_text(&rows, 9));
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
