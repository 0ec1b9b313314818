/*
 * Resolves names by the host's hosts file and resolv.conf, exactly as given: no search domain
 * applies. Requests for one name share a query, and its answer for a few seconds.
 */
#pragma once

#include "base/list.h"
#include "dialer/dialer.h"

#define LOOKUP_ADDRESSES_MAX 32

struct lookup_result {
    struct outcome outcome;
    /* At least one if it is DONE. The families alternate, IPv4 first. */
    struct address addresses[LOOKUP_ADDRESSES_MAX];
    size_t count;
};

/* Stop waiting with list_remove on `node`. */
struct lookup_waiter {
    struct list node;
    void (*done)(struct lookup_waiter *waiter, const struct lookup_result *result);
};

void lookups_start(void);
/* May call `done` before it returns. */
void lookup_name(const char *name, struct lookup_waiter *waiter);
