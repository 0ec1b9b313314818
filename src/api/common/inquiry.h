/* A call that is answered from a query to the guest. The two end together, whichever ends first. */
#pragma once

#include "api/common/call.h"
#include "api/common/gathered.h"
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
    uint64_t file_size; /* for a handler to note */
    int64_t unsent;     /* of the length that the reply has promised, or HTTP_LENGTH_UNKNOWN */
    struct gathered gathered;
};

/* Asks the sandbox of call_sandbox. */
int inquiry_start(struct call *call, const struct message *request,
                  const struct inquiry_handler *handler, struct error *error);

/* Starts a reply of raw bytes. The caller has set the fields that keep a browser from running it.
 */
void inquiry_stream_start(struct inquiry *inquiry, int status, int64_t length);
/*
 * Sends part of it, no faster than the client takes it, and ends it on reaching its length. If none
 * has started, a 200 of unknown length does.
 */
void inquiry_stream(struct inquiry *inquiry, struct span bytes);
