/* TLS sessions for the two sides of an intercepted flow: version 1.2 or later, never resumed. */
#pragma once

#include <openssl/ssl.h>

#include "base/macro.h"

/* As ALPN names them. The values combine into an offer. */
enum tls_protocol {
    TLS_PROTOCOL_NONE = 0,
    TLS_PROTOCOL_HTTP1 = 1,
    TLS_PROTOCOL_HTTP2 = 2,
};

/* The directory holds the roots that upstreams are verified by, and is read as they are needed. */
void tls_start(const char *roots_directory);

/* Its handshake succeeds only with a peer that proves to be `host`, a name or an address. */
SSL *tls_for_upstream(const char *host, unsigned offer);
/* NULL if no certificate can be made. `protocol` must be among those that the guest offers. */
SSL *tls_for_guest(const char *host, enum tls_protocol protocol);
enum tls_protocol tls_agreed_protocol(const SSL *tls);
