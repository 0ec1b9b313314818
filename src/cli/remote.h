/* Sandboxes and secrets, as the client commands refer to them. */
#pragma once

#include "cli/arguments.h"
#include "cli/client.h"

#define SANDBOXES_PATH "/v1/sandboxes"
#define SECRETS_PATH "/v1/secrets"

/* `reference` is an ID, or a name that only one sandbox has. */
int remote_find(struct client *client, const char *reference, char id[ID_SIZE],
                struct error *error);
/* Waits until it runs. A failure leaves no sandbox behind. */
int remote_create(struct client *client, const struct arguments *arguments, char id[ID_SIZE],
                  struct error *error);
/* Without an interval, rolling checkpoints end. A `keep` of 0 is the server's default. */
int remote_set_rolling(struct client *client, const char *id, const char *interval, uint64_t keep,
                       struct error *error);
int remote_delete(struct client *client, const char *id, struct error *error);
/* For cleaning up: one that is gone already is fine, and other trouble is only printed. */
void remote_discard(struct client *client, const char *id);

/* For what goes without an operation. Returns an object with its id. */
json_t *remote_remove(struct client *client, const char *collection, const char *id,
                      struct error *error);

/* `action` is "" or as in ":rotate". The caller frees the result. */
char *remote_secret_path(const char *reference, const char *action);
