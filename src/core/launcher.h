/*
 * The server's connection to the launcher. A server that has given up root cannot start another
 * launcher, so losing it ends the process. Sandboxes go on, and the next server takes them over.
 */
#pragma once

#include <uv.h>

#include "base/error.h"
#include "proto/launch.h"

struct launcher;

struct launcher_link {
    int socket;
    pid_t child; /* the launcher, if this process started it; otherwise 0 */
    bool is_root;
    char limits_problem[ERROR_MESSAGE_MAX]; /* why there are no cgroup limits, or "" */
};

/* Connects to the working directory's launcher, starting one if need be. Blocks. */
int launcher_connect(struct launcher_link *link, struct error *error);

/* Takes over the socket. */
struct launcher *launcher_new(uv_loop_t *loop, int socket);
/* Whether every call has been answered; only then may it be closed. */
bool launcher_is_idle(const struct launcher *launcher);
void launcher_close(struct launcher *launcher);

/* `error` is NULL on success. */
typedef void launcher_callback(void *context, const struct error *error);

/* Takes over the `fd_count` descriptors. Without a callback a failure is only logged. */
void launcher_call(struct launcher *launcher, struct launch_message request, const int *fds,
                   size_t fd_count, launcher_callback *callback, void *context);
