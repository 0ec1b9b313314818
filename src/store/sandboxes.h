/* Records of sandboxes. */
#pragma once

#include "base/id.h"
#include "base/json.h"
#include "base/shape.h"
#include "store/store.h"

/* Stored by name. */
enum sandbox_state {
    SANDBOX_CREATING,
    SANDBOX_RUNNING,
    SANDBOX_PAUSED,
    SANDBOX_SUSPENDED,
    SANDBOX_STOPPED,
    SANDBOX_FAILED,
    SANDBOX_DELETING,
    SANDBOX_DELETED,
    /* These are only shown. The record keeps the last state that a crash could go back to. */
    SANDBOX_STARTING,
    SANDBOX_PAUSING,
    SANDBOX_RESUMING,
    SANDBOX_SUSPENDING,
    SANDBOX_RESTORING,
    SANDBOX_STOPPING,
    SANDBOX_STATE_COUNT,
};

const char *sandbox_state_name(enum sandbox_state state);
/* A name that this release does not know reads as SANDBOX_FAILED. */
enum sandbox_state sandbox_state_from_name(const char *name);

/* Owns its strings and JSON. */
struct sandbox_record {
    char id[ID_SIZE];
    char *tenant;
    int64_t ordinal;
    char *name; /* or NULL */
    enum sandbox_state state;
    char *failure;         /* why its VM ended or did not start, or NULL */
    char *template_name;   /* the reference as the caller wrote it */
    char *template_digest; /* "sha256:" and hex */
    json_t *blueprint;     /* of its last VM, as in core/blueprint.h */
    /* The saved state that it will start from. If "", its disk is the one in its VM's directory. */
    char saved[ID_SIZE];
    char *user;  /* commands and file operations run as this one by default */
    json_t *env; /* the template's variables, overridden by the caller's */
    json_t *metadata;
    json_t *network_policy; /* normalised; NULL for no network */
    json_t *grants;         /* of secrets, as secrets_grant made them */
    struct shape requested; /* 0 where the caller gave nothing */
    struct shape shape;     /* what the VM really has */
    json_t *idle_policy;    /* normalised; NULL for the default */
    int64_t accessed_ms;    /* when a client last used it, as far as that has been stored */
    int64_t commanded_ms;   /* the same, for commands alone */
    json_t *rolling;        /* how it takes rolling checkpoints, or NULL */
    char *forked_from;      /* its parent's id, or NULL */
    int64_t created_ms;
    int64_t updated_ms;
};

void sandbox_record_release(struct sandbox_record *record);

int store_insert_sandbox(struct store *store, const struct sandbox_record *record,
                         struct error *error);
/* Writes the members that can change. */
int store_update_sandbox(struct store *store, const struct sandbox_record *record,
                         struct error *error);
/* With the snapshots that do not outlive it. */
int store_delete_sandbox(struct store *store, const char *id, struct error *error);

/* Every tenant's sandboxes, oldest first. `visit` takes over the record's content. */
int store_load_sandboxes(struct store *store,
                         void (*visit)(void *context, struct sandbox_record *record), void *context,
                         struct error *error);
/* The ids of up to `limit` sandboxes below an ordinal, newest first. Returns how many. */
int store_list_sandboxes(struct store *store, const char *tenant, int64_t before, int limit,
                         char (*ids)[ID_SIZE], struct error *error);
