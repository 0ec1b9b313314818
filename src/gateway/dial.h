/* Requests to the dialer, which answers each in time. When it is gone, the loop is stopped. */
#pragma once

#include "base/list.h"
#include "proto/egress.h"

struct dial_answer {
    enum dial_outcome outcome;
    const char *address; /* or "" */
    const char *reason;
    int fd; /* after a DIAL that is DONE; the callback takes it */
};

struct dial;
typedef void dial_callback(struct dial *dial, const struct dial_answer *answer);

/* Embed it, zeroed. */
struct dial {
    dial_callback *callback; /* NULL unless an answer is awaited */
    struct list link;
    struct egress_message request;
};

void dials_start(void);

/* `host` must last until the callback, which comes from the loop. */
void dial_resolve(struct dial *dial, const char *host, dial_callback *callback);
void dial_connect(struct dial *dial, const char *host, uint16_t port, bool is_udp,
                  dial_callback *callback);
/* No callback will come. Harmless if none is awaited. */
void dial_cancel(struct dial *dial);
