/* Records of sandboxes. */
#pragma once

#include "base/id.h"
#include "base/json.h"
#include "base/shape.h"
#include "store/store.h"

/* Stored by name. */
enum sandbox_state {
    SANDBOX_CREATING,
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_DELETING,
    SANDBOX_DELETED,
    SANDBOX_FAILED,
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
    char *failure;         /* why it failed, or NULL */
    char *template_name;   /* the reference as the caller wrote it */
    char *template_digest; /* "sha256:" and hex */
    char *base;            /* the key of the base snapshot that it was restored from */
    char *runtime;
    char *isolation;
    char *user;  /* commands and file operations run as this one by default */
    json_t *env; /* the template's variables, overridden by the caller's */
    json_t *metadata;
    json_t *network_policy; /* normalised; NULL for no network */
    json_t *grants;         /* of secrets, as secrets_grant made them */
    struct shape requested; /* 0 where the caller gave nothing */
    struct shape shape;     /* what the VM really has */
    int64_t created_ms;
    int64_t updated_ms;
};

void sandbox_record_release(struct sandbox_record *record);

int store_insert_sandbox(struct store *store, const struct sandbox_record *record,
                         struct error *error);
/* Writes the members that can change: state, failure, metadata, policy, requested, updated_ms. */
int store_update_sandbox(struct store *store, const struct sandbox_record *record,
                         struct error *error);
int store_delete_sandbox(struct store *store, const char *id, struct error *error);

/* Every tenant's sandboxes, oldest first. `visit` takes over the record's content. */
int store_load_sandboxes(struct store *store,
                         void (*visit)(void *context, struct sandbox_record *record), void *context,
                         struct error *error);
/* The ids of up to `limit` sandboxes below an ordinal, newest first. Returns how many. */
int store_list_sandboxes(struct store *store, const char *tenant, int64_t before, int limit,
                         char (*ids)[ID_SIZE], struct error *error);
