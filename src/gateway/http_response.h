/*
 * What happens to each response of an upstream, whichever HTTP carries it. If a secret is bound to
 * the host, all of it is decoded and scrubbed, and what cannot be read is refused. No I/O.
 */
#pragma once

#include "gateway/http_request.h"

struct response_head {
    int status;
    const struct http_field *fields;
    size_t field_count;
    int64_t content_length; /* or NO_LENGTH */
};

/* Start with {.request = ...}. */
struct response {
    struct request *request;
    bool was_audited;

    struct scrub scrub;
    struct decoder *decoder;
    struct buffer coded;
    bool decoder_has_more;
    struct grpc_reader *grpc;
};

/*
 * For the final head. Adds the fields for the guest, with Content-Length if that is still known.
 * If the body could not be read, it returns false and the request has a reply.
 */
MUST_CHECK bool response_start(struct response *response, const struct response_head *head,
                               struct field_list *list);
/* For the fields of an interim head, and for trailers. */
void response_pass_fields(struct response *response, const struct http_field *fields, size_t count,
                          struct field_list *list);
/* For any other whole text. */
void response_scrub(struct response *response, void *text, size_t length);
void response_release(struct response *response);

/* Otherwise the body passes as it is, and nothing below is needed. */
bool response_is_filtered(const struct response *response);
/* Takes all of the content, and appends a bounded part of the result. A failure is final. */
MUST_CHECK bool response_filter(struct response *response, struct span content,
                                struct buffer *output);
/* If so, filter empty content until it has no more. */
bool response_has_more(const struct response *response);
/* At the true end of the body, or of a WebSocket message. False if its coding was cut short. */
MUST_CHECK bool response_finish(struct response *response, struct buffer *output);
