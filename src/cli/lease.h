/*
 * An embedded server lives for as long as an `airlock run` holds a lease, which is a connection to
 * LEASE_SOCKET. Once the server is ready it sends each a byte. A client gives up its lease by
 * shutting down its half; the server then closes the other, or, for the last lease, exits. So a
 * client that waits for the end knows that it leaves nothing running, and one that is killed
 * cannot leave anything either.
 */
#pragma once

#include <uv.h>

#include "base/error.h"
#include "base/list.h"

#define LEASE_SOCKET "lease.sock"
/* The status of an embedded server that found another in its place. */
#define EXIT_DIRECTORY_TAKEN 75

struct leases {
    uv_pipe_t listener;
    uv_timer_t first_lease_timer;
    struct list held;
    bool is_ready;
    void (*on_none_left)(struct leases *leases);
};

int leases_open(struct leases *leases, uv_loop_t *loop, void (*on_none_left)(struct leases *leases),
                struct error *error);
void leases_announce_ready(struct leases *leases);
/* Connections stay open until the process ends. */
void leases_close(struct leases *leases);
