/*
 * A guest's TLS ClientHello, in however many records. No I/O. What a server could read differently,
 * such as two server names, is refused.
 */
#pragma once

#include "proto/host.h"

/* With the headers of its records. */
#define HELLO_MAX KIB(32)

enum hello_parse {
    HELLO_MORE,
    HELLO_DONE,
    HELLO_MALFORMED,
};

struct hello {
    char server_name[HOST_SIZE]; /* in its normal form; "" if there is none */
    bool offers_http1;
    bool offers_http2;
    /* The true name may be hidden. Browsers also send a decoy, which looks the same. */
    bool has_encrypted_hello;
};

enum hello_parse hello_parse(struct span first_bytes, struct hello *hello);
