/*
 * Runs the start command of a VM's blueprint, and waits until it is ready: until the port takes a
 * connection and the ready check exits with 0. With neither, until the guest's CPU has come to
 * rest. The start command may go on running, or exit with 0.
 */
#pragma once

#include "core/vm.h"

struct startup;

/* Both are called from the loop. */
struct startup_handler {
    /* Optional. A ready check that prints the same again is heard only once. */
    void (*on_output)(void *owner, struct span bytes);
    /* The last call. It also comes, with an error, if the VM fails. */
    void (*on_done)(void *owner, const struct error *error);
};

/* NULL, and no call follows, if there is nothing to run or to wait for. */
struct startup *startup_begin(struct vm *vm, uint32_t timeout_s,
                              const struct startup_handler *handler, void *owner);
/* No call follows. Allowed inside on_output, and for NULL. */
void startup_cancel(struct startup *startup);
