/*
 * Builds a jail from inside. The caller is a new process with namespaces of its own and all
 * capabilities over them. It ends up as the request's program: a gateway, a dialer, or a keeper
 * with the VMM as its only child.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "proto/launch.h"

struct confinement {
    const struct launch_message *request;
    struct span vmm_filter;
    /* Without root the jail is a user namespace, in which we keep our own ids. */
    bool is_root;
    uid_t uid;
    gid_t gid;
    int listener;
    int log;
    int peer; /* of a gateway or a dialer */
};

/* Reports a failure in the log. */
_Noreturn void confine_and_run(const struct confinement *confinement);

/* For a VM, its first half: makes the tap, enters the jail's root and sets resource limits. */
int confine_enter(const struct confinement *confinement, struct error *error);

/* clone3 with fork's behaviour. `cgroup` is a directory or -1. The parent gets a pidfd. */
pid_t fork_into(uint64_t namespaces, int cgroup, int *pidfd);
