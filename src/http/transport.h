/* A client's non-blocking socket, with or without TLS. Private to this module. */
#pragma once

#include <netinet/in.h>
#include <openssl/ssl.h>

#include "base/buffer.h"
#include "http/listener.h"

struct transport {
    int fd;
    SSL *tls;
    char peer[INET6_ADDRSTRLEN];
    bool has_ended;  /* the client sends no more */
    bool has_failed; /* nothing more can be sent or received */
    /* TLS may have to write before it can read on. */
    bool waits_to_write;
};

/* Fails with errno set. */
int transport_accept(struct transport *transport, const struct http_listener *listener);

/* Both move what they can without waiting, and return how many bytes that was. */
size_t transport_receive(struct transport *transport, struct buffer *input);
size_t transport_send(struct transport *transport, struct buffer *output);

/* Whether the kernel holds bytes that the client has not acknowledged. */
bool transport_is_delivering(const struct transport *transport);
/* Tells the client that nothing more comes. */
void transport_end(struct transport *transport);
/* Gives up, and makes closing reset the connection. */
void transport_break(struct transport *transport);
void transport_close(struct transport *transport);
