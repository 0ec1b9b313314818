/*
 * The framing of an HTTP/1.1 body: by length, in chunks, or until the connection closes. The
 * decoder does no I/O, keeps no copy and trusts nothing. Chunk extensions are checked and dropped.
 */
#pragma once

#include "base/buffer.h"
#include "http/head.h"

#define HTTP_CHUNK_LINE_MAX KIB(4)
#define HTTP_TRAILERS_MAX KIB(16)

struct http_body {
    enum http_body_state {
        HTTP_BODY_ENDED,
        HTTP_BODY_PLAIN,
        HTTP_BODY_UNTIL_CLOSE, /* the caller sees the end, not the decoder */
        HTTP_BODY_CHUNK_SIZE,
        HTTP_BODY_CHUNK_DATA,
        HTTP_BODY_CHUNK_END,
        HTTP_BODY_TRAILERS,
    } state;
    uint64_t remaining;
    size_t trailer_bytes;
    bool is_response;
    /* Set this after the start to keep trailers: each name and each value, with a NUL after it. */
    struct buffer *trailers;
};

/* A response has a body only if http_response_has_body says so. */
void http_body_start(struct http_body *body, const struct http_head *head);
/*
 * Takes framing and at most one piece of content from the front of `input`; `content` points into
 * it, and may come with HTTP_PARSE_DONE. HTTP_PARSE_MORE with empty content asks for more input.
 */
enum http_parse http_body_decode(struct http_body *body, struct span *input, struct span *content,
                                 struct http_fault *fault);

/* Appends one chunk. Empty content makes the last one. */
void http_chunk_encode(struct buffer *to, struct span content);
