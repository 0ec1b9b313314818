/* Records of snapshots: the checkpoints of sandboxes. */
#pragma once

#include "store/sandboxes.h"

/* Stored by name. */
enum snapshot_tier {
    SNAPSHOT_MANUAL,  /* goes with its sandbox */
    SNAPSHOT_ROLLING, /* also makes room for newer ones */
    SNAPSHOT_LASTING, /* stays until it is deleted itself */
    SNAPSHOT_TIER_COUNT,
};

const char *snapshot_tier_name(enum snapshot_tier tier);

/* Owns its strings and JSON. The members that a sandbox has too are copies of its own. */
struct snapshot_record {
    char id[ID_SIZE];
    char *tenant;
    char sandbox_id[ID_SIZE];
    int64_t ordinal;
    char *name; /* or NULL */
    enum snapshot_tier tier;
    char saved[ID_SIZE];
    json_t *blueprint;
    char *template_name;
    char *template_digest;
    char *user;
    json_t *env;
    int64_t created_ms;
};

void snapshot_record_release(struct snapshot_record *record);

int store_insert_snapshot(struct store *store, const struct snapshot_record *record,
                          struct error *error);
int store_delete_snapshot(struct store *store, const char *id, struct error *error);
/* Every tenant's snapshots, oldest first. `visit` takes over the record's content. */
int store_load_snapshots(struct store *store,
                         void (*visit)(void *context, struct snapshot_record *record),
                         void *context, struct error *error);
