/* The rules of a .dockerignore file. Paths are relative to the context, and clean. */
#pragma once

#include "base/error.h"
#include "base/span.h"

#define IGNORE_FILE_MAX KIB(512)

struct ignore;

/* Fails with ERROR_INVALID, naming the line. */
struct ignore *ignore_parse(struct span text, struct error *error);
/* Harmless on NULL. */
void ignore_free(struct ignore *ignore);

bool ignore_excludes(struct ignore *ignore, const char *path);
/* Whether an exception could bring back something below an excluded directory. */
bool ignore_may_include_below(struct ignore *ignore, const char *directory);
