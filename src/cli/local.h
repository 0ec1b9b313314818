/* The server on this user's data directory, which clients use when AIRLOCK_URL is not set. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct local_server {
    char *url;
    char *key;
    char *tls_pin; /* or NULL */

    /* Only while this process shares an embedded server. */
    bool is_embedded;
    int lease;
    pid_t pid;
};

/* Finds a running `airlock serve`: this user's, or else airlock.service. */
int local_server_find(struct local_server *server, struct error *error);
/* Failing that, shares an embedded server with other `airlock run`s, and waits until it is ready.
 */
int local_server_find_or_start(struct local_server *server, struct error *error);
/* The last to leave an embedded server stops it. Harmless on a zeroed struct. */
void local_server_release(struct local_server *server);
