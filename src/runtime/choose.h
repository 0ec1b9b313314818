/* Which runtime this host gets, and why. */
#pragma once

#include "runtime/runtime.h"

struct choice {
    const struct runtime *runtime;
    struct installation installation;
    bool kvm;
    /* A clause that says why, and what stood in the way of anything better. */
    char reason[ERROR_MESSAGE_MAX];
};

/* Fails, saying how to fix it, unless KVM can run a stock kernel for this user. */
int kvm_check(struct error *error);

/* Whether runtime_choose knows the name. It looks at nothing on the host. */
int runtime_check_name(const char *wanted, struct error *error);
/*
 * `wanted` is a runtime's name or "auto", which prefers Firecracker, then QEMU with KVM, then
 * emulation. A named runtime is never replaced by another.
 */
int runtime_choose(const char *wanted, struct choice *choice, struct error *error);
