/* Operations, as API fronts see them. */
#pragma once

#include "core/core.h"
#include "store/operations.h"

#define OPERATION_ID_PREFIX "op_"

/* Fails with ERROR_NOT_FOUND. */
int operation_get(struct core *core, const char *tenant, const char *id,
                  struct operation_record *record, struct error *error);

/* The ids of what an operation makes follow from its own. */
void operation_child_id(const struct operation_record *fork, uint32_t index, char id[ID_SIZE]);
void operation_snapshot_id(const struct operation_record *checkpoint, char id[ID_SIZE]);

/* Embed it in whatever waits. */
struct operation_waiter {
    struct list node;
    void (*on_complete)(struct operation_waiter *waiter, const struct operation_record *record);
};

/*
 * Calls on_complete once, later, unless the wait is canceled first. Returns false, and never
 * calls, if the operation has completed already. Canceling is harmless at any time after this.
 */
bool operation_wait(struct core *core, const struct operation_record *record,
                    struct operation_waiter *waiter);
void operation_cancel_wait(struct operation_waiter *waiter);
