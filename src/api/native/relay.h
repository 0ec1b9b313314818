/*
 * Tells a client what a session's process does, as JSON frames: the same ones as server-sent events
 * and on a WebSocket. A client that falls behind holds the process back, so nothing piles up here.
 */
#pragma once

#include "api/common/call.h"
#include "core/attachment.h"

/* The owner sets the first members and zeroes the rest. */
struct relay {
    struct call *call;
    bool is_websocket;
    /* Optional. With on_exited, it is for the owner to call relay_report_exit. */
    void (*on_started)(struct relay *relay);
    void (*on_exited)(struct relay *relay);

    struct attachment *attachment;
    char session_id[ID_SIZE];
    struct attachment_outcome exit;
    bool cursor_is_foreign;
    bool is_blocked;
    bool has_ended;
};

/* Sends nothing, so that the caller can still refuse. Call relay_greet before returning. */
int relay_attach(struct relay *relay, const struct session_record *session, uint64_t last_event_id,
                 struct error *error);
void relay_greet(struct relay *relay);
/* For the call's on_drain and on_close. */
void relay_drain(struct relay *relay);
void relay_release(struct relay *relay);

/* Takes over `frame`, which has a `type`. */
void relay_send(struct relay *relay, json_t *frame);
json_t *relay_error_frame(const char *code, const struct error *error);
/* Sends `process_exited`, and closes. */
void relay_report_exit(struct relay *relay);
/* Sends `closed` and ends the reply. */
void relay_close(struct relay *relay, const char *reason, enum websocket_status status);
/* Sends `error`, and closes. */
void relay_refuse(struct relay *relay, const char *code, const struct error *error);
/* The `code` for an attach that failed in this way. */
const char *relay_refusal_code(const struct error *error);

/* Replies with an event stream. Takes over `leading_frame`, which may be NULL, in every case. */
int relay_as_events(struct call *call, const struct session_record *session, int status,
                    json_t *leading_frame, struct error *error);
