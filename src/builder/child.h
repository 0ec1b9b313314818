/* Work that is done in another process: under another root, or by one of the host's tools. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

typedef int child_work(void *context, struct error *error);

struct child {
    pid_t pid;
    struct error *error; /* shared with it */
};

int child_start(struct child *child, const char *root, child_work *work, void *context,
                struct error *error);
/* Fails with the work's error, or else with how the process ended. */
int child_wait(struct child *child, struct error *error);
int child_run(const char *root, child_work *work, void *context, struct error *error);

/* Runs argv[0] from a directory that also holds its libraries. */
int tool_run(const char *directory, const char *const *argv, struct error *error);
#define TOOL_RUN(directory, error, ...)                                                            \
    tool_run(directory, (const char *const[]){__VA_ARGS__, NULL}, error)
