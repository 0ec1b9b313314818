/*
 * What a guest's kernel writes to its console as it ends. No I/O happens here. Root in the guest
 * can write the same, and so end only its own sandbox.
 */
#pragma once

#include "base/span.h"

#define LAST_WORDS_SIZE 300

struct last_words {
    char text[LAST_WORDS_SIZE]; /* printable; empty while there are none */
    bool has_halted;            /* which no VMM notices */
};

/* Looks in the whole lines of `console`. Leaves `words` alone if there are none. */
void console_find_last_words(struct span console, struct last_words *words);
