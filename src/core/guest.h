/*
 * One exchange of messages (proto/message.h) with a VM's agent or keeper. Keepers check what
 * guests send, and every message is checked again here; whether it is the *expected* one is for
 * the owner to check. Callbacks never run inside a call to one of these functions.
 */
#pragma once

#include "core/core.h"
#include "proto/message.h"

/* Long enough for an emulated guest under full load. */
#define GUEST_REPLY_TIMEOUT_MS 60000

struct guest_stream;

struct guest_handler {
    /* Never an ERROR. The message is valid during the call. */
    void (*on_message)(void *owner, const struct message *message);
    /* Optional. All that was sent has left, after guest_stream_send returned false. */
    void (*on_drain)(void *owner);
    /*
     * The exchange broke before the owner closed it: an ERROR came, time ran out or the VM went
     * away. The stream is closed already. Messages that came before it have been delivered.
     */
    void (*on_failure)(void *owner, const struct error *error);
};

/* Queues the message. False asks the owner to wait for on_drain before it sends much more. */
bool guest_stream_send(struct guest_stream *stream, const struct message *message);
/* The same, for any amount of bytes, as DATA messages. */
bool guest_stream_send_data(struct guest_stream *stream, struct span bytes);

/* While paused nothing is delivered and no time runs out; the guest is held back in turn. */
void guest_stream_pause(struct guest_stream *stream);
void guest_stream_resume(struct guest_stream *stream);

/* How long nothing may move either way; GUEST_REPLY_TIMEOUT_MS at first, and 0 for no limit. */
void guest_stream_set_timeout(struct guest_stream *stream, uint64_t timeout_ms);

/* Abandons what is still queued. No callback follows. Allowed inside callbacks, and for NULL. */
void guest_stream_close(struct guest_stream *stream);

/* The error for a reply that the protocol does not allow. */
static inline void guest_blame(struct error *error)
{
    error_set(error, ERROR_UNAVAILABLE, "the sandbox's agent gave an answer that makes no sense");
}

/* The rest is for the owners of VMs; others use sandbox_open_stream. */

/* The stream waits in `waiting` until guest_streams_connect or guest_streams_fail. */
struct guest_stream *guest_stream_new(uv_loop_t *loop, struct list *waiting,
                                      const struct message *request,
                                      const struct guest_handler *handler, void *owner);
/* They move to `connected`, unless that is NULL. */
void guest_streams_connect(struct list *waiting, const char *socket_path, struct list *connected);
void guest_streams_fail(struct list *waiting, const struct error *error);
/* While their guest may stand still, no time runs out. */
void guest_streams_set_patient(struct list *connected, bool is_patient);
/* Empties the list. Each delivers what it still gets, and then fails with `why`, if given. */
void guest_streams_dismiss(struct list *connected, const struct error *why);

/* Some streams, and when the last of them was closed. Its owner initialises it. */
struct presence {
    struct list streams;
    int64_t last_ms; /* wall time */
};

void presence_add(struct presence *presence, struct guest_stream *stream);
/* Its streams stay open. */
void presence_release(struct presence *presence);
