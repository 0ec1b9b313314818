/* Packs a directory for a build. The same files always give the same bytes. */
#pragma once

#include "base/error.h"
#include "recipe/ignore.h"

/* The rules in DOCKERFILE.dockerignore, or else in the directory's .dockerignore, or else none. */
struct ignore *context_read_rules(const char *directory, const char *dockerfile,
                                  struct error *error);
/* Writes a compressed tar archive to `fd`. `ignore` may be NULL. No link inside is followed. */
int context_pack(const char *directory, struct ignore *ignore, int fd, struct error *error);
