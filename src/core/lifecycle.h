/* The inside of sandboxes and their operations, shared by the files that implement them. */
#pragma once

#include "core/operation.h"
#include "core/sandbox.h"

/* One that has not completed. */
struct operation {
    struct list node;
    struct operation_record record;
    struct list waiters;
};

/* sandbox.c */

/* Takes over the record's content. */
struct sandbox *sandbox_add(struct core *core, struct sandbox_record *record);
struct sandbox *sandbox_lookup(struct core *core, const char *id);
/* Forgets it, and leaves its record and its VM as they are. */
void sandbox_free(struct sandbox *sandbox);

/* operation.c */

struct operation_record operation_record_new(enum operation_kind kind, const char *tenant,
                                             const char *sandbox_id);
/* `failure` is NULL for a success. */
void operation_record_complete(struct operation_record *record, enum sandbox_state state,
                               const struct error *failure);
void operation_enqueue(struct sandbox *sandbox, const struct operation_record *record);
/* Tells those who wait, and frees it. */
void operation_retire(struct operation *operation);

/* lifecycle.c */

/* Works on its operations until they have to wait for something. */
void lifecycle_advance(struct sandbox *sandbox);
/* Gives a new sandbox the paused VM that has its id. */
void lifecycle_claim(struct sandbox *sandbox, struct vm *pooled);
/* Ends a create that still waits for its base, since a delete would only wait too. */
void lifecycle_cancel_create(struct sandbox *sandbox);
void lifecycle_apply_cpu_quota(struct sandbox *sandbox);
/* Brings a sandbox from the store into line with what is really there. */
void lifecycle_recover(struct sandbox *sandbox);
