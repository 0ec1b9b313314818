/*
 * Runs a command in a sandbox as if it ran here: standard streams, signals and the terminal's size
 * are relayed. If the connection breaks, it attaches again and goes on where it was.
 */
#pragma once

#include "cli/client.h"

/*
 * `command` is the body of the API's request; its `stdin` and `pty` say what to relay. Returns the
 * exit status. interrupt_catch must have been called.
 */
int attach_command(struct client *client, const char *sandbox_id, const json_t *command,
                   struct error *error);
