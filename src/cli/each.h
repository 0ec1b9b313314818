/* What commands on many things share: listing them, and doing the same to each operand. */
#pragma once

#include "cli/client.h"
#include "cli/print.h"

/* Prints every item of a collection. The client is open. */
int each_item_print(struct client *client, const char *path, const struct column *columns,
                    size_t column_count, const struct arguments *arguments, struct error *error);

/* Returns what it acted on, as an object with an `id`. */
typedef json_t *operand_action(struct client *client, const struct arguments *arguments,
                               const char *operand, struct error *error);

/* Prints the ids, or for --json the objects. It goes on after a failure, as rm does. */
int each_operand(struct client *client, const struct arguments *arguments,
                 enum client_fallback fallback, operand_action *act, struct error *error);
