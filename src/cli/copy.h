/*
 * Copying files and trees to and from a guest, by the rules of `docker cp`. Permissions,
 * symbolic links and modification times are kept; owners are not.
 *
 * What a guest lists is hostile. On this side no link is ever followed, and every name is checked
 * to be a single component, so nothing is written outside the destination.
 */
#pragma once

#include "cli/client.h"

struct guest_files {
    struct client *client;
    const char *sandbox_id;
    const char *user; /* or NULL */
};

int copy_into_guest(const struct guest_files *files, const char *source, const char *destination,
                    struct error *error);
int copy_out_of_guest(const struct guest_files *files, const char *source, const char *destination,
                      struct error *error);

/* What the two directions share. */

/* POST files:VERB. Takes over `body`, which is NULL if a path in it was not UTF-8. */
int guest_files_call(const struct guest_files *files, const char *verb, json_t *body,
                     json_t **reply, struct error *error);
/* The path and query that stream a file's content. The caller frees it. */
char *guest_files_content_path(const struct guest_files *files, const char *path);

enum destination_kind {
    DESTINATION_MISSING,
    DESTINATION_DIRECTORY,
    DESTINATION_OTHER,
};

/* The path that the copy of `source` gets, which the caller frees; NULL on failure. */
char *copy_choose_target(const char *source, bool source_is_directory, const char *destination,
                         enum destination_kind kind, struct error *error);
