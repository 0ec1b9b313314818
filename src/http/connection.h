/*
 * The inside of the server. Private to this module.
 *
 * Whatever happens to a connection (its socket is ready, its timer fires, its owner calls), the
 * same routine runs from the loop: it moves bytes, lets the exchange advance, and works out what to
 * wait for next. Calls from the owner only change state and ask for such a turn, which is why no
 * callback ever comes from within one.
 */
#pragma once

#include "base/list.h"
#include "http/body.h"
#include "http/transport.h"
#include "http/websocket.h"

struct http_server {
    struct http_server_options options;
    struct http_listener *listener; /* NULL once stopped */
    uv_poll_t poll;
    uv_timer_t rest;
    struct list connections;
    size_t connection_count;
    size_t surplus_count;
    int64_t stopped_at;
    /* Its own handles, and each connection. */
    size_t references;
};

struct connection {
    struct http_server *server;
    struct list node;
    struct transport transport;
    char *owner; /* NULL for a stranger */
    uv_poll_t poll;
    uv_timer_t timer;
    uv_idle_t turn;
    unsigned open_handles;
    int polled_events;

    enum connection_phase {
        CONNECTION_AWAITING,  /* a head */
        CONNECTION_SERVING,   /* the owner has the exchange */
        CONNECTION_FLUSHING,  /* the last reply is still being sent */
        CONNECTION_LINGERING, /* reading on, so that no reset overtakes that reply */
    } phase;
    struct http_exchange *exchange;
    struct buffer input;
    struct buffer output;
    /* The rest of a small body that was answered without being read. */
    uint64_t unread_body;
    bool is_starved; /* the parser cannot go on with what `input` holds */
    bool is_blocked; /* the socket has no room for `output` */
    bool is_surplus; /* beyond the limit, and only here to be told so */
    bool is_reused;
    bool is_upgraded;
    /*
     * The last reply is a live stream, whose reader may rest for as long as it likes. One that has
     * vanished stops answering TCP's probes, and the kernel then fails the socket.
     */
    bool is_patient;

    /* In the loop's milliseconds. */
    int64_t waiting_since; /* for the client to send what the phase needs */
    int64_t progress_at;   /* when the client last took some output */
};

struct http_exchange {
    struct connection *connection;
    struct http_head head;
    struct http_target target;
    const struct http_watcher *watcher;
    void *context;
    char *owner;

    struct http_body body;
    bool is_reading;
    bool has_read_all;
    bool owes_continue;
    size_t received_since_progress;
    int64_t silence_ms; /* see http_body_allow_silence; 0 for none */
    bool is_secret;
    bool is_collecting;
    size_t collect_limit;
    struct buffer collected;

    enum reply_state {
        REPLY_NONE,
        REPLY_STREAMING,
        REPLY_FINISHED,
    } reply;
    int status;
    struct buffer reply_fields;
    int64_t reply_remaining; /* or HTTP_LENGTH_UNKNOWN */
    bool omits_content;
    bool keeps_alive;
    bool awaits_drain;
    bool is_tunnel;
    /* Called when nothing has been sent for quiet_ms. */
    void (*on_quiet)(struct http_exchange *exchange);
    int64_t quiet_ms;

    void (*on_message)(void *context, enum websocket_opcode opcode, struct span payload);
    struct websocket_decoder decoder;
    bool client_has_closed;
};

/* server.c */
void server_unreference(struct http_server *server);
/* Enforces limits.unsent. */
void server_shed_unsent(struct http_server *server);

/* share.c */
/* Closes the connection that is missed least, and returns whether there was one. */
bool server_displace_one(struct http_server *server);

/* connection.c */
/* Takes the transport. */
void connection_open(struct http_server *server, struct transport *transport, bool is_surplus);
void connection_close(struct connection *connection);
int64_t connection_now(const struct connection *connection);
void connection_request_turn(struct connection *connection);
/* Sends what it can of `output` at once, and leaves the rest to later turns. */
void connection_flush(struct connection *connection);
void connection_consume_up_to(struct connection *connection, struct span rest);

/* exchange.c */
struct http_exchange *exchange_new(struct connection *connection);
/* Calls on_close. */
void exchange_free(struct http_exchange *exchange);
/* Returns whether the head is complete, and so has been handed over or refused. */
bool exchange_read_head(struct http_exchange *exchange);
void exchange_read_body(struct http_exchange *exchange);
void exchange_refuse(struct http_exchange *exchange, int status, const char *message);

/* reply.c */

void reply_write_head(struct http_exchange *exchange, int status);
/* Flushes, and returns whether the writer may go on. */
bool reply_flush(struct http_exchange *exchange);

/* websocket.c */
void websocket_read_messages(struct http_exchange *exchange);
