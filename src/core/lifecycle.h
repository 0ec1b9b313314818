/* The inside of sandboxes and their operations, shared by the files that implement them. */
#pragma once

#include "core/operation.h"
#include "core/sandbox.h"

/* One that has not completed, or whose end is not recorded yet. */
struct operation {
    struct list node;
    struct operation_record record;
    struct list waiters;
    bool is_inherited; /* from an earlier server, which may have done part of it */
    /* For the log and the metrics. */
    char request_id[REQUEST_ID_SIZE]; /* or "" */
    uint64_t queued_ns;
    enum pool_use pool_use; /* of a create */
};

/* sandbox.c */

/* Takes over the record's content. */
struct sandbox *sandbox_add(struct core *core, struct sandbox_record *record);
/* Forgets it, and leaves its record and its files as they are. */
void sandbox_free(struct sandbox *sandbox);
/* Connects the streams that wait if it can be reached, and fails them if it is not going to run. */
void sandbox_settle_streams(struct sandbox *sandbox);

/* operation.c */

struct operation_record operation_record_new(enum operation_kind kind, const char *tenant,
                                             const char *sandbox_id);
/* `failure` is NULL for a success. */
void operation_record_complete(struct operation_record *record, enum sandbox_state state,
                               const struct error *failure);
struct operation *operation_enqueue(struct sandbox *sandbox, const struct operation_record *record);
/* For one that an earlier server left unfinished. */
void operation_inherit(struct core *core, const struct operation_record *record);
/* For one that has completed: records it, tells those who wait, and frees it. */
void operation_retire(struct core *core, struct operation *operation);
/* Tries again to record those that the store could not take. */
void operations_record_late(struct core *core);
void operations_release(struct core *core);

/* lifecycle.c */

/* Works on its operations until they have to wait for something. */
void lifecycle_advance(struct sandbox *sandbox);
/* Ends a create that still waits for its base, since a delete would only wait too. */
void lifecycle_cancel_create(struct sandbox *sandbox);
/* Has the next lifecycle_advance bring a sandbox from the store into line with what is there. */
void lifecycle_recover(struct sandbox *sandbox);

/* steps_vm.c */

/* Gives a new sandbox the paused VM that has its id. */
void sandbox_claim_vm(struct sandbox *sandbox, struct vm *pooled);
void sandbox_apply_cpu_quota(struct sandbox *sandbox);
