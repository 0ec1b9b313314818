/* The user's terminal. */
#pragma once

#include "base/json.h"

/* {"cols", "rows"} of whichever standard stream is a terminal, or else 80 by 24. */
json_t *terminal_size(void);
/* Passes every key on standard input through as it is, until terminal_restore. */
void terminal_make_raw(void);
/* Harmless if the terminal was left alone. */
void terminal_restore(void);
