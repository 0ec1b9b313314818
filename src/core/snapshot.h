/*
 * Snapshots, as API fronts see them. A checkpoint makes one; a sandbox can roll back to one of its
 * own, and a new sandbox can start from any of its tenant's. A pointer is good until control
 * returns to the loop.
 */
#pragma once

#include "core/saved.h"
#include "store/snapshots.h"

#define SNAPSHOT_ID_PREFIX "snap_"
#define SNAPSHOTS_PER_SANDBOX_MAX 100
#define LASTING_SNAPSHOTS_PER_TENANT_MAX 1000

struct snapshot {
    struct snapshot_record record;
    struct list node;    /* in core->snapshots, oldest first */
    struct saved *saved; /* which has its size */
};

/* By id. Fails with ERROR_NOT_FOUND. */
struct snapshot *snapshot_find(struct core *core, const char *tenant, const char *id,
                               struct error *error);
/* One of that sandbox's, by id or by name; of several with one name, the newest. Fails alike. */
struct snapshot *snapshot_of_sandbox(struct core *core, const char *sandbox_id,
                                     const char *reference, struct error *error);
/* Whatever was started from it is unaffected. */
int snapshot_delete(struct core *core, struct snapshot *snapshot, struct error *error);

/* The rest is for the core. */

int snapshots_load(struct core *core, struct error *error);
/* For a record that is in the store. Takes over its content. */
struct snapshot *snapshot_add(struct core *core, struct snapshot_record *record);
/* Forgets it, and leaves its record. */
void snapshot_free(struct snapshot *snapshot);
/* Whether deleting that sandbox deletes it. */
bool snapshot_goes_with(const struct snapshot *snapshot, const char *sandbox_id);
/* For one more. Fails with ERROR_QUOTA. */
int snapshots_check_room(struct core *core, const struct sandbox_record *sandbox,
                         enum snapshot_tier tier, struct error *error);
