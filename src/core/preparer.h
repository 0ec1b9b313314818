/*
 * Preparing a template takes the privilege that a server gives up. So while the cache lacks the
 * interpreter, an airlock-prepare stands by. All that the server can tell it is to begin.
 */
#pragma once

#include "base/error.h"

struct preparer {
    int socket; /* -1 if none stands by */
    bool is_busy;
    char *command; /* that does the same by hand */
};

/* It ends once the socket is closed and what it has begun is finished. */
int preparer_start(struct preparer *preparer, const char *cache, struct error *error);
/* Succeeds if it is now at work. A failed run is reported once, and the next call tries again. */
int preparer_ask(struct preparer *preparer, struct error *error);
void preparer_release(struct preparer *preparer);
