#include "core/snapshot.h"

#include "base/memory.h"
#include "base/text.h"
#include "core/reserve.h"

struct snapshot *snapshot_add(struct core *core, struct snapshot_record *record)
{
    struct snapshot *snapshot = NEW(struct snapshot);

    snapshot->record = *record;
    snapshot->saved = saved_get(core, record->saved, record->tenant, record->blueprint);
    *record = (struct snapshot_record){0};
    list_append(&core->snapshots, &snapshot->node);
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    list_remove(&snapshot->node);
    saved_release(snapshot->saved);
    snapshot_record_release(&snapshot->record);
    free(snapshot);
}

static void load(void *context, struct snapshot_record *record)
{
    struct core *core = context;

    core->last_ordinal = GREATER(core->last_ordinal, record->ordinal);
    snapshot_add(core, record);
}

int snapshots_load(struct core *core, struct error *error)
{
    return store_load_snapshots(core->store, load, core, error);
}

struct snapshot *snapshot_find(struct core *core, const char *tenant, const char *id,
                               struct error *error)
{
    LIST_EACH (snapshot, &core->snapshots, struct snapshot, node) {
        if (text_equal(snapshot->record.id, id) && text_equal(snapshot->record.tenant, tenant))
            return snapshot;
    }
    error_set(error, ERROR_NOT_FOUND, "there is no snapshot %s", id);
    return NULL;
}

struct snapshot *snapshot_of_sandbox(struct core *core, const char *sandbox_id,
                                     const char *reference, struct error *error)
{
    struct snapshot *named = NULL;

    LIST_EACH (snapshot, &core->snapshots, struct snapshot, node) {
        const struct snapshot_record *record = &snapshot->record;

        if (!text_equal(record->sandbox_id, sandbox_id))
            continue;
        if (text_equal(record->id, reference))
            return snapshot;
        if (record->name && text_equal(record->name, reference))
            named = snapshot;
    }
    if (!named)
        error_set(error, ERROR_NOT_FOUND, "the sandbox has no checkpoint '%s'", reference);
    return named;
}

int snapshot_delete(struct core *core, struct snapshot *snapshot, struct error *error)
{
    struct store *store = core->store;

    reserve_draw();
    if (store_begin(store, SURVIVES_POWER_CUT, error) < 0 ||
        store_end(store, store_delete_snapshot(store, snapshot->record.id, error), error) < 0)
        return -1;
    snapshot_free(snapshot);
    return 0;
}

bool snapshot_goes_with(const struct snapshot *snapshot, const char *sandbox_id)
{
    return snapshot->record.tier != SNAPSHOT_LASTING &&
           text_equal(snapshot->record.sandbox_id, sandbox_id);
}

int snapshots_check_room(struct core *core, const struct sandbox_record *sandbox,
                         enum snapshot_tier tier, struct error *error)
{
    bool is_lasting = tier == SNAPSHOT_LASTING;
    size_t limit = is_lasting ? LASTING_SNAPSHOTS_PER_TENANT_MAX : SNAPSHOTS_PER_SANDBOX_MAX;
    size_t count = 0;

    LIST_EACH (snapshot, &core->snapshots, struct snapshot, node) {
        const struct snapshot_record *record = &snapshot->record;

        count += record->tier == tier && (is_lasting ? text_equal(record->tenant, sandbox->tenant)
                                                     : text_equal(record->sandbox_id, sandbox->id));
    }
    if (count < limit)
        return 0;
    return FAIL(error, ERROR_QUOTA, "the %s has %zu checkpoints already; delete one first",
                is_lasting ? "tenant" : "sandbox", limit);
}
