/*
 * A bound TCP socket, with its TLS identity if it has one. Opening it needs no event loop and does
 * all that may need privilege, so that serving can start after privilege is gone.
 */
#pragma once

#include "base/error.h"

struct http_listener;

/*
 * `address` is HOST:PORT, where HOST is an IPv4 address, [an IPv6 address] or localhost, and port 0
 * takes a free one. The two PEM files are both given, for TLS, or both NULL.
 */
struct http_listener *http_listener_open(const char *address, const char *certificate_file,
                                         const char *key_file, struct error *error);
/* Only its form. */
int http_listener_check_address(const char *address, struct error *error);
/* Harmless on NULL. */
void http_listener_free(struct http_listener *listener);

/* With the port that was bound, as in "http://127.0.0.1:8080" or "https://[::]:8443". */
const char *http_listener_url(const struct http_listener *listener);
/* The SHA-256 of its public key in base64, or NULL without TLS. The caller frees it. */
char *http_listener_key_digest(const struct http_listener *listener);
bool http_listener_is_loopback(const struct http_listener *listener);
/* The socket, which is non-blocking and stays the listener's. */
int http_listener_fd(const struct http_listener *listener);
