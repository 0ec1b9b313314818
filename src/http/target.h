/* Request targets: path, query and percent-encoding. No I/O; trusts nothing. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define HTTP_PARAMETERS_MAX 64

struct http_target {
    /* Starts with '/'. Still encoded, so that %2F is no separator: split first, then decode. */
    const char *path;
    /* Decoded, with '+' as a space. They hold no NUL, but need not be UTF-8. */
    struct http_parameter {
        const char *name;
        const char *value; /* "" when there is no '=' */
    } parameters[HTTP_PARAMETERS_MAX];
    size_t parameter_count;

    char *text;
};

/* Accepts "/path?query" and "http://host/path?query". Release the target even after a failure. */
int http_target_parse(struct http_target *target, const char *text, struct error *error);
/* The same, but nothing is decoded or checked, and the query is left out. */
int http_target_parse_path(struct http_target *target, const char *text, struct error *error);
/* What follows the scheme and host, or NULL when the target has neither form. */
const char *http_target_local(const char *text);
void http_target_release(struct http_target *target);
/* The value of the first parameter of that name, or NULL. */
const char *http_target_parameter(const struct http_target *target, const char *name);

/* Decodes in place. False for a broken escape or %00, neither of which a parsed path has. */
MUST_CHECK bool http_percent_decode(char *text);
/* Appends `text` with all but letters, digits and "-._~" escaped. */
void http_percent_encode(struct buffer *to, const char *text);
