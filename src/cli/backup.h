/*
 * Backups, in the parts that work inside a data directory and as its owner. They need no server and
 * ask nothing of one that runs, so no key of the API ever gives access to the keys on disk.
 */
#pragma once

#include <time.h>

#include "base/error.h"
#include "base/json.h"
#include "base/list.h"

/* backup_capture.c */

/* Open, so that it lasts even if the server now removes it. */
struct captured_file {
    struct list node;
    char *path;
    char *pattern; /* that it was found by */
    int fd;
    struct timespec modified; /* when it was opened */
};

/* A copy of the database, and the files that its records name. */
struct capture {
    struct list files;
    json_t *patterns;  /* of the files that were looked for, as an object's keys */
    json_t *sandboxes; /* the id of each, and whether it has a saved state */
    size_t checkpoints;
    size_t releases;
    bool has_secrets;
};

/* Release the capture even after a failure. */
int capture_take(struct capture *capture, struct error *error);
bool capture_has(const struct capture *capture, const char *pattern);
void capture_release(struct capture *capture);

/* Both return a summary for `airlock backup` to print. */

/* backup_write.c */
json_t *backup_write(int output, struct error *error);

/* backup_restore.c. It leaves nothing behind if it fails. */
#define RESTORE_STAGING "restoring"
json_t *backup_restore(int input, struct error *error);
