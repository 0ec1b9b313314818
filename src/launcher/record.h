/*
 * What lets the next launcher find a jail again: a file in the VM's directory. It is one line: the
 * pid of the jail's first process, the format's version, the id, when that process started, and the
 * host's boot id. Together they name one process for all time.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

enum role {
    ROLE_VM,
    ROLE_DIALER,
    ROLE_GATEWAY,
    ROLE_COUNT,
};

int record_write(const char *id, enum role role, pid_t pid, struct error *error);
/* Returns a pidfd, or -1 unless there is a record and its process is still there. */
int record_find_process(const char *id, enum role role, pid_t *pid);
