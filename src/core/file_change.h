/*
 * Changes to a guest's files that must not happen twice. One runs to its end even if nobody waits
 * for it any more, and a repeat with the same Idempotency-Key shares its outcome.
 */
#pragma once

#include "core/sandbox.h"

/* How long a success is remembered. */
#define FILE_CHANGE_MEMORY_MS 60000
/* Of all the changes in progress on this server. One tenant may have about half. */
#define FILE_CHANGES_MAX 1024
#define FILE_CHANGES_BYTES_MAX MIB(256)

/* The messages of a change: its request, and all that follows that. Zeroed, it has none. */
struct file_steps {
    struct buffer encoded;
};

/* The first is a FILE_ request that is answered with OK. */
void file_steps_add(struct file_steps *steps, const struct message *message);
/* What follows a FILE_WRITE: DATA, and END. */
void file_steps_add_content(struct file_steps *steps, struct span content);
void file_steps_release(struct file_steps *steps);
#define AUTO_FILE_STEPS __attribute__((cleanup(file_steps_release)))

/* Embed it in whatever waits. To stop waiting, remove `node` from its list. */
struct file_waiter {
    struct list node;
    /* NULL for success. A batch that fails keeps the files before the failed one. */
    void (*on_done)(struct file_waiter *waiter, const struct error *error);
};

/*
 * Takes the steps and calls on_done later. `idempotency` may be NULL. The caller has looked it up
 * in the store; if it is in use by a different change that still runs, that is ERROR_CONFLICT with
 * the detail `reason` = `idempotency_conflict`.
 */
int file_change_start(struct sandbox *sandbox, struct file_steps *steps,
                      const struct idempotency *idempotency, struct file_waiter *waiter,
                      struct error *error);

/* Fails all that still run, at shutdown. */
void file_changes_abandon(struct core *core);
