/*
 * Patterns with `*`, `?` and backslash escapes. The text is fed in one character at a time, so a
 * caller learns of every prefix that matches, and no pattern takes more than linear time.
 */
#pragma once

#include "base/buffer.h"

enum glob_dialect {
    GLOB_TEXT,
    GLOB_PATH, /* also `[sets]` and `**`, which alone crosses slashes */
};

struct glob;

/* NULL if a set is not closed. */
struct glob *glob_new(const char *pattern, enum glob_dialect dialect);
void glob_free(struct glob *glob);

void glob_restart(struct glob *glob);
/* Takes one character from `text`, which is not empty. False once no longer text can match. */
bool glob_feed(struct glob *glob, const char **text);
/* Whether it matches all that was fed since the restart. */
bool glob_matches(const struct glob *glob);

/* The length in bytes of the character that starts `text`, which is not empty. */
size_t character_length(const char *text);
