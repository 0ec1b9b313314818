/* Commands, as clients write them. No I/O; trusts nothing. `command` borrows from the body. */
#pragma once

#include "api/common/errors.h"
#include "store/sessions.h"

#define USER_NAME_MAX 64
#define SIGNAL_NUMBER_MAX 64
#define TERMINAL_SIDE_MAX 65535

int command_read(json_t *body, struct command *command, struct error *error);
/* Everything is optional here; without `command` it is the user's login shell. */
int command_read_terminal(json_t *body, struct command *command, struct error *error);
