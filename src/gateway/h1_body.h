/* Moves one HTTP/1.1 body from one endpoint to the other, framed anew. It trusts neither peer. */
#pragma once

#include "gateway/http_response.h"
#include "http/body.h"

struct h1_body {
    struct endpoint *from;
    struct endpoint *to;
    struct response *response; /* NULL for the body of a request */
    bool sends_chunks;

    struct http_body framing;
    struct buffer trailers;
};

enum h1_progress {
    H1_BODY_WAITS, /* for input, or for congestion to clear */
    H1_BODY_SENT,
    H1_BODY_CUT, /* its sender went away */
    H1_BODY_BROKEN,
};

/* Set the first four members before. */
void h1_body_start(struct h1_body *body, const struct http_head *head);
enum h1_progress h1_body_pump(struct h1_body *body);
/* Leaves it zeroed. */
void h1_body_release(struct h1_body *body);

/* Appends the lines, but not the blank one that ends them. */
void h1_append_fields(struct buffer *to, const struct http_field *fields, size_t count);
void h1_append_text(struct buffer *to, const char *text);
