/*
 * The body of POST /files, read as a series of files: raw bytes or a form, either perhaps in gzip.
 * No I/O; trusts nothing. It holds what it was given and has not yet told, and little more.
 */
#pragma once

#include "http/decode.h"
#include "http/multipart.h"

/* A form's bytes in a row that belong to no file. Compressed, they would cost a sender nothing. */
#define UPLOAD_FILLER_MAX MIB(1)

struct upload_body {
    bool is_form;
    struct multipart form;
    struct decoder *decoder; /* or NULL */
    struct buffer encoded;
    struct buffer plain;
    size_t told; /* of `plain`, in the last event */
    size_t filler;
    bool is_decoding; /* the decoder may have more to give */
    bool has_arrived;
    bool is_in_file;
    bool has_had_file;
};

enum upload_event {
    UPLOAD_FAILED = -1, /* final */
    UPLOAD_NEEDS_INPUT,
    UPLOAD_FILE_BEGINS, /* `form.filename` is its name, or NULL */
    UPLOAD_CONTENT,
    UPLOAD_FILE_ENDS, /* its content was whole */
    UPLOAD_DONE,      /* final */
};

/* From Content-Type and Content-Encoding, which may be NULL. Release it even after a failure. */
int upload_body_init(struct upload_body *body, const char *type, const char *encoding,
                     struct error *error);
void upload_body_release(struct upload_body *body);

void upload_body_add(struct upload_body *body, struct span bytes);
void upload_body_end(struct upload_body *body);
/* With UPLOAD_CONTENT, `content` is valid until the next call to any of these. */
enum upload_event upload_body_next(struct upload_body *body, struct span *content,
                                   struct error *error);
