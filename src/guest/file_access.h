/* What the jobs on files share: a user's permissions, paths and errors. A `path` is absolute. */
#pragma once

#include <sys/types.h>

#include "proto/message.h"

#define DIRECTORY_MODE 0755

/* Takes the permissions that the request asks for. */
int file_act_for(const struct message *request, struct error *error);
/* After that: makes a path absolute, from the user's home. */
int file_resolve(const char *given, char path[GUEST_PATH_MAX], struct error *error);

/* Makes the missing directories above `path`. */
int file_make_parents(const char *path, struct error *error);
/* Sets "cannot VERB PATH: errno's text", with the code that errno stands for. */
void file_set_error(struct error *error, const char *verb, const char *path);
#define FAIL_FILE(error, verb, path) (file_set_error(error, verb, path), -1)
/* Contents are streamed only to and from regular files; the rest may never end or never open. */
int file_require_regular(mode_t mode, const char *verb, const char *path, struct error *error);
