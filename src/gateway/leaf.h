/*
 * The certificates that a gateway shows its guest, signed by the intermediate that the server gave
 * it. Nothing is parsed until the first is needed, so a sandbox that uses no TLS pays nothing.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/macro.h"

#define LEAVES_MAX 64

/* Copies the PEMs, which may be NULL, and wipes the key that they replace. */
void leaves_configure(const char *certificate, const char *key);
/* Makes `tls` present itself as `host`, a name or an address. False without a usable intermediate.
 */
MUST_CHECK bool leaf_present(SSL *tls, const char *host);
