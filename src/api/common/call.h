/*
 * One request, as a route's handler sees it: authenticated, routed, and its JSON parsed.
 *
 * A call lives until its exchange closes. A handler that replies later must call call_watch, and
 * forget the call in on_close. It streams with the functions of src/http on `exchange`, but never
 * calls http_watch or websocket_accept itself.
 */
#pragma once

#include "api/common/api.h"
#include "api/common/errors.h"
#include "api/common/route.h"
#include "api/common/values.h"
#include "core/key.h"
#include "core/sandbox.h"
#include "http/websocket.h"

/* Each is optional. They behave as in http/server.h and http/websocket.h. */
struct call_watcher {
    void (*on_body)(void *context, struct span content);
    void (*on_body_end)(void *context);
    void (*on_drain)(void *context);
    void (*on_message)(void *context, enum websocket_opcode opcode, struct span payload);
    /* The server is about to refuse the request, as when it stops: the last chance to reply. */
    void (*on_interrupt)(void *context);
    /* Comes once and last: the reply is finished, the client has left or the server stops. */
    void (*on_close)(void *context);
};

/* Replies with an error, in the words of one protocol. `status` is that of error_spell, mostly. */
typedef void call_refuser(struct call *call, int status, const struct error *error);

struct call {
    struct api *api;
    struct core *core;
    struct http_exchange *exchange;
    const struct route *route;
    const char *tenant; /* NULL until a key or a sandbox's token has been accepted */
    json_t *body;       /* an object, or NULL with BODY_UNREAD and BODY_BYTES */
    /* Set by call_find_replay; NULL when the client sent no key. */
    const struct idempotency *idempotency;
    /* What call_fail uses. A handler may put another in its place. */
    call_refuser *refuse;
    /* Set by call_address: the sandbox that the call is for, where the path names none. */
    char sandbox_id[ID_SIZE];
    /* Set by a handler that machines poll: only a client's mistake is logged. */
    bool is_routine;

    /* The framework's own. */
    struct list node;
    struct key_record key;
    struct route_match match;
    char request_id[REQUEST_ID_SIZE];
    int64_t opened_ms;
    enum error_code error_code; /* that it was refused with, or 0 */
    size_t body_reserved;
    struct idempotency idempotency_storage;
    char *idempotency_route;
    const struct call_watcher *watcher;
    void *watcher_context;
};

/* The request. Strings live as long as the call, and need not be UTF-8. */

/* These two return NULL for what is absent. */
const char *call_header(const struct call *call, const char *name);
const char *call_query(const struct call *call, const char *name);
/* These two leave *value as it was if the request does not give one. */
int call_query_number(const struct call *call, const char *name, uint64_t min, uint64_t max,
                      uint64_t *value, struct error *error);
int call_last_event_id(const struct call *call, uint64_t max, uint64_t *value, struct error *error);
/* The token of "Authorization: Bearer", or NULL. */
const char *call_bearer_token(const struct call *call);
/* What follows "<port>-<id>." in the host of a guest port. The caller frees it. */
char *call_domain(const struct call *call);
/* A parameter of the route's path. */
const char *call_parameter(const struct call *call, const char *name);
/* The same, if it is `prefix` and a UUID; otherwise ERROR_INVALID. */
const char *call_id(const struct call *call, const char *name, const char *prefix,
                    struct error *error);
/* Lets the call act on this one sandbox, as its tenant. The caller has checked its authority. */
void call_address(struct call *call, const struct sandbox *sandbox);
/* Counts its connection as that tenant's, whose authority it has shown. Fails with ERROR_BUSY. */
int call_claim(const struct call *call, const char *tenant, struct error *error);
/* The sandbox of call_address, or else the caller's that {sandbox_id} names. */
struct sandbox *call_sandbox(const struct call *call, struct error *error);

/*
 * Reads Idempotency-Key and sets `idempotency`, for store_put_idempotent. Returns 1 and the stored
 * result if this request was seen before, or 0 if it is new or has no key. Fails if the key is
 * malformed or was used with another path, query or JSON body.
 */
int call_find_replay(struct call *call, char result[ID_SIZE], struct error *error);

/* Logs a change that the caller's key has made. `sandbox_id` may be NULL. Takes over `details`. */
void call_audit(struct call *call, const char *action, const char *sandbox_id, json_t *details);
void call_audit_operation(struct call *call, const struct operation_record *operation);

/* The reply. */

/* Takes over `body`; NULL sends none. Returns 0, so that a handler can return it. */
int call_reply(struct call *call, int status, json_t *body);
/* For a failure after the handler has returned, and before a reply has started. */
void call_fail(struct call *call, const struct error *error);
/* The same, with another status than the one that the error's code implies. */
void call_fail_with_status(struct call *call, int status, const struct error *error);

/* `watcher` is not copied. A later call replaces it. */
void call_watch(struct call *call, const struct call_watcher *watcher, void *context);
/* As websocket_accept. Messages go to the watcher. */
int call_accept_websocket(struct call *call, const char *protocol, size_t message_max,
                          struct error *error);
