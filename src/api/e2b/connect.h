/*
 * envd's remote calls: the Connect protocol with JSON, unary or with a stream either way. This
 * module reads the request, words errors, keeps a silent stream alive and ends it at its deadline.
 *
 * An rpc lives until its exchange closes. A method that answers after it has returned must call
 * rpc_watch, and forget the rpc in on_close. Until then every function here is safe: those that
 * come after the end of the reply do nothing. No callback runs inside a call to one of them.
 */
#pragma once

#include "api/e2b/connect_frame.h"
#include "api/e2b/guest.h"

struct rpc {
    struct call *call;
    json_t *request;    /* an object that came through body_parse: read it with fields.h */
    const char *user;   /* whom the request names, or else the sandbox's default user */
    int64_t timeout_ms; /* Connect-Timeout-Ms, or 0 for none */
};

struct rpc_method {
    const char *name; /* "Start"; NULL ends a table */
    /* A failure becomes the reply, as with rpc_fail. */
    int (*serve)(struct rpc *rpc, struct error *error);
    /* A stream's keep-alive message, as JSON text. NULL makes the method unary. */
    const char *keepalive;
    /* The requests are a stream, which the method reads itself. Its one reply is a stream too. */
    bool takes_stream;
};

/*
 * For the handler of {"POST", "/<service>/{method}", handler, BODY_BYTES}. A method that is not
 * listed is `unimplemented`.
 */
int rpc_dispatch(struct call *call, const struct rpc_method *methods, struct error *error);
/* For a method with a route of its own, as one that takes a stream has, with BODY_UNREAD. */
int rpc_serve(struct call *call, const struct rpc_method *method, struct error *error);

/* Fails if the sandbox has gone meanwhile. */
struct sandbox *rpc_sandbox(const struct rpc *rpc, struct error *error);

struct rpc_watcher {
    /* Optional. There is room again, after rpc_send returned false. */
    void (*on_drain)(void *context);
    /* Comes once and last: the reply has ended, the client has left or the server stops. */
    void (*on_close)(void *context);
    /* For a method that takes a stream. As in http/server.h. */
    void (*on_body)(void *context, struct span content);
    void (*on_body_end)(void *context);
};

/* `watcher` is not copied. A later call replaces it. */
void rpc_watch(struct rpc *rpc, const struct rpc_watcher *watcher, void *context);

/* A unary reply. Takes over `message`; NULL is {}. Returns 0, so that a method can return it. */
int rpc_reply(struct rpc *rpc, json_t *message);
/* The same, for a reply that is JSON text already. */
int rpc_reply_text(struct rpc *rpc, struct span message);
/* The same in pieces, for a large one, with rpc_end after the last. Returns as rpc_send does. */
bool rpc_reply_piece(struct rpc *rpc, struct span piece);

/*
 * A stream's next message, which is always taken. False asks for no more until on_drain.
 * Keep-alives begin only after the first, since clients expect that to be a start event.
 */
bool rpc_send(struct rpc *rpc, json_t *message);
bool rpc_send_text(struct rpc *rpc, struct span message);
/* Ends a stream, or a reply in pieces, with success. */
void rpc_end(struct rpc *rpc);

/*
 * Ends a call of either kind with the code that connect_code_of gives, or with `unavailable` if the
 * sandbox does not run. If a stream has begun and its sandbox no longer runs, the connection is
 * dropped instead: that is how clients tell.
 */
void rpc_fail(struct rpc *rpc, const struct error *error);
/* The same, with the code given. */
void rpc_fail_as(struct rpc *rpc, enum connect_code code, const struct error *error);
/* Ends the call as its deadline does. */
void rpc_time_out(struct rpc *rpc);
