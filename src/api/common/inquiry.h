/* A call that is answered from a query to the guest. The two end together, whichever ends first. */
#pragma once

#include "api/common/call.h"
#include "core/query.h"

struct inquiry;

/* Each is optional. */
struct inquiry_handler {
    /* A failure becomes the reply. */
    int (*on_reply)(struct inquiry *inquiry, const struct message *reply, struct error *error);
    void (*on_success)(struct inquiry *inquiry);
    /* May reword an error before it becomes the reply. */
    void (*on_failure)(struct error *error);
    /* Streams the request's body to the guest, as the content of a FILE_WRITE. */
    bool sends_body;
};

struct inquiry {
    struct call *call;
    const struct inquiry_handler *handler;
    struct query *query;
    bool is_streaming;
    uint64_t body_bytes;
    struct buffer gathered;
};

/* What handlers may gather for one call, and for all calls together. */
#define INQUIRY_GATHERED_MAX MIB(16)
#define INQUIRIES_GATHERED_MAX MIB(256)

/* Asks the sandbox of call_sandbox. */
int inquiry_start(struct call *call, const struct message *request,
                  const struct inquiry_handler *handler, struct error *error);

/* Appends to `gathered`, within the limits. */
int inquiry_gather(struct inquiry *inquiry, struct span bytes, struct error *error);
/* Sends part of a reply of raw bytes, no faster than the client takes it. */
void inquiry_stream(struct inquiry *inquiry, struct span bytes);
