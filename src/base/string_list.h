/* Lists of strings, such as arguments, packed into bytes: each string ends with a NUL. */
#pragma once

#include "base/buffer.h"

void strings_add(struct buffer *list, const char *format, ...) PRINTF(2);
/* Adds each of a NULL-terminated array. */
void strings_add_all(struct buffer *list, const char *const *strings);
#define STRINGS_ADD(list, ...) strings_add_all(list, (const char *const[]){__VA_ARGS__, NULL})

/* A NULL-terminated array, for exec, that points into `list`. The caller frees the array. */
char **strings_to_array(struct span list);
