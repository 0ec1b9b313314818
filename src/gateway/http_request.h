/*
 * What happens to each request of the guest, whichever HTTP carries it: it is checked against its
 * flow, judged, stripped, given its credentials and audited. A relay sends what it gets from here,
 * and never the guest's own bytes. The grammar of the head is its parser's to check.
 */
#pragma once

#include "gateway/credentials.h"
#include "gateway/flow.h"
#include "http/field_list.h"
#include "proto/policy.h"

struct request_head {
    const char *method;
    const char *target;
    const char *authority; /* HTTP/2's, or NULL */
    const struct http_field *fields;
    size_t field_count;
    int64_t content_length; /* or NO_LENGTH */
};

struct request {
    struct flow *flow;
    char *method;
    char *path;      /* with its query */
    char *authority; /* to send as Host or :authority */
    struct field_list fields;
    struct verdict verdict;
    uint64_t *secrets; /* the scrubber's serials of the values that it was sent with */
    size_t secret_count;
    bool is_unscrubbed; /* its response has begun, and passes as it is */

    /* What the gateway answers in the upstream's place. */
    struct local_reply {
        int status; /* 0 if there is none */
        char *text;
        unsigned retry_after_seconds;
    } reply;
};

/* Copies the head, and asks for the upstream if the request may pass. */
void request_start(struct request *request, struct flow *flow, const struct request_head *head);
/* For a head that could not be parsed. */
void request_start_broken(struct request *request, struct flow *flow, struct http_fault fault);
/* Leaves it zeroed. */
void request_release(struct request *request);

enum request_outcome {
    REQUEST_WAITS,   /* for the upstream; ask again at the next pump */
    REQUEST_PASSES,  /* send it now, with the injection's fields */
    REQUEST_REFUSED, /* answer with `reply` */
};

/* Call it only when the request could leave at once. Release the injection if it passes. */
enum request_outcome request_prepare(struct request *request, struct injection *injection);
/* Under a new policy and new secrets. One that the gateway answers itself always is. */
bool request_is_still_allowed(struct request *request);

/* Makes `reply` a 502, for a request that passed. `problem` continues "The server ...". */
void request_fail(struct request *request, const char *problem);
/* Adds the fields that go with `reply`, but for those that describe its text. */
void request_add_reply_fields(const struct request *request, struct field_list *list);

/* Adds those of the guest's trailers that may pass. */
void request_pass_trailers(const struct field_list *trailers, struct field_list *list);
void request_audit(const struct request *request, struct audit_event event);
