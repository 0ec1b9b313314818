/*
 * TCP connections to servers in a guest. They run through the agent's channel, so they need no
 * network, and reach a server that listens on the guest's loopback alone. The guest is hostile: its
 * messages are checked for their order here, and its bytes are for the owner to distrust.
 */
#pragma once

#include "core/sandbox.h"

/* Half of a channel's streams, so that traffic never keeps commands and files out. */
#define PORT_CONNECTIONS_PER_SANDBOX_MAX 128
/* Each holds a client's connection, and the HTTP server must have some left for the API. */
#define PORT_CONNECTIONS_MAX 768
/* The last places are kept for tenants that hold few, so that no tenant locks the others out. */
#define PORT_CONNECTIONS_RESERVED 128
#define PORT_CONNECTIONS_FEW 16
/* How long a server may leave its input unread, and say nothing either. */
#define PORT_STALL_MS (UINT64_C(60) * 60 * 1000)

/* The `reason` of an error. */
#define PORT_NOT_OPEN "port_not_open"

struct port_connection;

/* What let a client in, and so what can throw it out again. */
enum port_authority {
    PORT_BY_SESSION,
    PORT_BY_TOKEN,
    PORT_BY_ANYONE,
};

struct port_request {
    uint16_t port;
    enum port_authority authority;
    /* With PORT_BY_SESSION. */
    const char *session_id;
    int64_t expires_ms;
};

/* No callback runs inside a call to port_connect, or to the functions that take a connection. */
struct port_handler {
    void (*on_connected)(void *owner);
    void (*on_data)(void *owner, struct span bytes);
    /* The server sends no more. It may still be reading. */
    void (*on_data_end)(void *owner);
    /* There is room again, after port_send returned false. */
    void (*on_drain)(void *owner);
    /*
     * Comes last, and the connection is gone by then. Without an error both sides have ended and
     * all was delivered. ERROR_FORBIDDEN means that its authority was withdrawn.
     */
    void (*on_end)(void *owner, const struct error *error);
};

/* Wakes a sandbox that asks for that. Past a limit it fails with ERROR_BUSY. */
struct port_connection *port_connect(struct sandbox *sandbox, const struct port_request *request,
                                     const struct port_handler *handler, void *owner,
                                     struct error *error);

/* Takes all of `bytes`, even before on_connected. False asks the owner to wait for on_drain. */
bool port_send(struct port_connection *connection, struct span bytes);
/* Nothing is sent after this. */
void port_send_end(struct port_connection *connection);
/* Holds back on_data, and the server with it. */
void port_pause(struct port_connection *connection);
void port_resume(struct port_connection *connection);
/* How long nothing may move either way, once connected. At first 0, for no limit. */
void port_set_timeout(struct port_connection *connection, uint64_t timeout_ms);

/*
 * No callback follows these two, which are allowed inside callbacks and for NULL. port_close resets
 * the connection, unless its end has arrived. port_finish first delivers what was sent, and the
 * end.
 */
void port_close(struct port_connection *connection);
void port_finish(struct port_connection *connection);

/* Ends the connections of a session or of a sandbox, whichever `id` names; with NULL, all. */
void ports_end(struct core *core, const char *id, const struct error *why);
/* Ends those that came to a sandbox's port by this authority. */
void ports_withdraw(const struct sandbox *sandbox, uint16_t port, enum port_authority authority);
/* Ends those whose session has expired. */
void ports_expire(struct core *core);

/* Fails with ERROR_UNAVAILABLE and the reason PORT_NOT_OPEN. */
int port_fail_as_not_open(uint16_t port, struct error *error);
