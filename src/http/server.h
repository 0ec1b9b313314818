/*
 * The HTTP/1.1 server, on a libuv loop. It trusts no client. The process must ignore SIGPIPE.
 *
 * Ownership has three rules.
 *  1. An exchange (one request and its reply) belongs to the server. Whoever keeps a pointer to it
 *     after on_request has returned must call http_watch, and forget the pointer in on_close.
 *  2. on_close comes exactly once, and last: when the reply is finished, the client has left, a
 *     deadline has passed or the server stops. Until it returns every call here is safe; those that
 *     come too late do nothing. The request's strings and a collected body last as long.
 *  3. Callbacks come from the loop, never from within a call to this module.
 */
#pragma once

#include <uv.h>

#include "http/head.h"
#include "http/listener.h"
#include "http/target.h"

/* Past this many unsent bytes, a writer is asked to wait for on_drain. */
#define HTTP_BACKLOG_MAX KIB(256)

struct http_server;
struct http_exchange;

/* A member that is 0 takes its default. */
struct http_limits {
    size_t connections; /* 2048; a newcomer displaces a silent one, or else gets 503 */
    int64_t head_ms;    /* 20 s for the TLS handshake and a whole head */
    int64_t body_ms;    /* 30 s for each HTTP_PROGRESS_BYTES of a body that is being read */
    int64_t write_ms;   /* 60 s to accept any of a reply, other than events and WebSockets */
    int64_t idle_ms;    /* 120 s between requests */
    size_t unsent;      /* 512 MiB of whole replies; past it, the longest stalled are dropped */
    size_t reserve;     /* 512 of the connections are kept from owners that hold their share */
    size_t share;       /* 16 */
};

#define HTTP_PROGRESS_BYTES KIB(4)

struct http_server_options {
    /* A head has arrived. Its body is not read until it is asked for. */
    void (*on_request)(struct http_exchange *exchange, void *context);
    /*
     * Words a refusal of the server's own (400, 408, 413, 414, 417, 431, 503, 505) by calling
     * http_reply before it returns. The request may be empty: method and path are then "". If the
     * exchange is being watched, its on_close follows. Reply fields set earlier are gone. Optional;
     * the default is plain text.
     */
    void (*on_refusal)(struct http_exchange *exchange, int status, const char *message,
                       void *context);
    void *context;
    struct http_limits limits;
    /*
     * Optional. Whether a request is for another server, which may accept a target that this one
     * would refuse. Such a target reads as having no parameters, and its path may not decode.
     */
    bool (*is_passed_on)(const struct http_exchange *exchange);
};

/* Takes the listener, even on failure. It lives, with its URL, until the server is stopped. */
struct http_server *http_server_start(uv_loop_t *loop, struct http_listener *listener,
                                      const struct http_server_options *options,
                                      struct error *error);
/*
 * Stops listening and closes every connection: with 503, or 1012 for a WebSocket. Each on_refusal
 * and on_close comes as the loop runs on; then the server frees itself. Harmless on NULL.
 */
void http_server_stop(struct http_server *server);

/* The request. */

const struct http_head *http_request_head(const struct http_exchange *exchange);
const struct http_target *http_request_target(const struct http_exchange *exchange);
/* Whether it came over TLS. */
bool http_request_is_secure(const struct http_exchange *exchange);
/* The peer's address, without its port. */
const char *http_request_client(const struct http_exchange *exchange);

/*
 * Says whose request it is. Until then its connection is a stranger's, which a full server may
 * close. False means that the owner holds too many: refuse the request. Only the first call counts.
 */
MUST_CHECK bool http_claim(struct http_exchange *exchange, const char *owner);
/* Whoever has claimed it, or NULL. */
const char *http_request_owner(const struct http_exchange *exchange);

/* Each is optional. */
struct http_watcher {
    void (*on_body)(void *context, struct span content);
    void (*on_body_end)(void *context);
    /* Comes after http_stream_write has returned false, once there is room again. */
    void (*on_drain)(void *context);
    void (*on_close)(void *context);
};

/* `watcher` is not copied. A later call replaces it: the earlier one then hears nothing more. */
void http_watch(struct http_exchange *exchange, const struct http_watcher *watcher, void *context);

/* Starts or resumes on_body, and in the end on_body_end. Answers "Expect: 100-continue". */
void http_body_resume(struct http_exchange *exchange);
/* No on_body or on_body_end comes until the next http_body_resume. */
void http_body_pause(struct http_exchange *exchange);
/* For a body that is sent as it is made: it may trickle, and stop for this long at a time. */
void http_body_allow_silence(struct http_exchange *exchange, int64_t silence_ms);
/* Reads the whole body, then calls only on_body_end. More than `limit` bytes are refused with 413.
 */
void http_body_collect(struct http_exchange *exchange, size_t limit);
/* Before collecting up to `size` bytes: wipes each copy of them once it has served. */
void http_body_keep_secret(struct http_exchange *exchange, size_t size);
struct span http_body_collected(const struct http_exchange *exchange);

/*
 * The reply. It may come before the body has been read. The server writes Date, Content-Length,
 * Transfer-Encoding and Connection, and leaves out the content of a reply to HEAD.
 */

/* Before the reply starts. Control characters in `value` become spaces. */
void http_reply_field(struct http_exchange *exchange, const char *name, const char *value);
/* The whole reply, which is copied. `content_type` may be NULL. */
void http_reply(struct http_exchange *exchange, int status, const char *content_type,
                struct span content);

/* 0 until a reply has started. */
int http_reply_status(const struct http_exchange *exchange);

#define HTTP_LENGTH_UNKNOWN (-1)

void http_stream_start(struct http_exchange *exchange, int status, const char *content_type,
                       int64_t length);
/* For a stream of events: its client may rest for as long as it likes. */
void http_stream_be_patient(struct http_exchange *exchange);
/* Always takes all of `content`. False means: write no more until on_drain. */
bool http_stream_write(struct http_exchange *exchange, struct span content);
/* A stream that did not match the length it promised is aborted instead. */
void http_stream_end(struct http_exchange *exchange);
/* Drops the connection, so that the client cannot take part of a reply for all of it. */
void http_abort(struct http_exchange *exchange);
