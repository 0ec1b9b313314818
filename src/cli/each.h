/* Commands that do the same to each of their operands. */
#pragma once

#include "cli/arguments.h"
#include "cli/client.h"

/* Returns what it acted on, as an object with an `id`. */
typedef json_t *operand_action(struct client *client, const struct arguments *arguments,
                               const char *operand, struct error *error);

/* Prints the ids, or for --json the objects. It goes on after a failure, as rm does. */
int each_operand(struct client *client, const struct arguments *arguments,
                 enum client_fallback fallback, operand_action *act, struct error *error);
