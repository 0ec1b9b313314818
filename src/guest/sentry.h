/*
 * Frees the event loop from the one way in which a process can block it. A process that waits in
 * splice(2), say for a socket, holds the lock of its pipe meanwhile, and even a non-blocking call
 * on the agent's end waits for that lock. A second thread notices, and freezes the workload for an
 * instant. That makes the kernel back out of the splice, and start it again afterwards.
 */
#pragma once

#include "base/error.h"

/* Both descriptors are directories that stay open: /proc, and the workload's cgroup. */
int sentry_start(int proc, int cgroup, struct error *error);

/* Call before any use of a process's pipe. The sentry then watches until it is dismissed. */
void sentry_alert(void);
/* Call before the loop sleeps. */
void sentry_dismiss(void);
