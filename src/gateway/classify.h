/*
 * What protocol a guest speaks, from its first bytes. No I/O. It errs towards TLS and HTTP, whose
 * readers are strict, so that nothing which a lenient server takes for them passes as something
 * else. Only the two undecided results can change when more bytes arrive.
 */
#pragma once

#include "base/span.h"

/* The first line is decided by this many bytes. */
#define CLASSIFY_LINE_MAX KIB(16)

enum speech {
    SPEECH_UNDECIDED,      /* nothing yet, or the start of TLS or of an ordinary request */
    SPEECH_PROBABLY_OTHER, /* such as a word with no line break, which may await an answer */
    SPEECH_TLS,
    SPEECH_HTTP1,
    SPEECH_HTTP2,
    SPEECH_OTHER,
};

enum speech classify(struct span first_bytes);
/* Whether a server's first bytes are the SETTINGS frame with which HTTP/2 begins. */
bool is_http2_greeting(struct span first_bytes);
