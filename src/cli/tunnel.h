/* One local TCP connection, carried over the WebSocket of a port session. Nothing here blocks. */
#pragma once

#include <poll.h>

#include "cli/dial.h"

#define TUNNEL_POLLED_FDS 2

/* Set `local`, open `dial`, and zero the rest. */
struct tunnel {
    int local;
    struct dial dial;

    struct buffer pending; /* one message at a time, which holds the guest back */
    bool local_has_ended;
    bool is_whole; /* both sides ended, and nothing was lost */
    bool has_more; /* it gave the others a turn, and needs no event for its next */
};

void tunnel_describe_wait(const struct tunnel *tunnel, struct pollfd watched[TUNNEL_POLLED_FDS]);
/* Moves what it can. 1 while it goes on, 0 once it is over, or -1 if the far side failed. */
int tunnel_advance(struct tunnel *tunnel, struct error *error);
/* Resets the local connection unless it ended as it should. */
void tunnel_close(struct tunnel *tunnel);
