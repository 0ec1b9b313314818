/*
 * What the operator has fixed for the sandboxes of a model. Its JSON has some members of a native
 * create, and `max_sandboxes`. No tool's arguments ever flow into it. No I/O.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "base/shape.h"

/* All but the policy is borrowed from the JSON. */
struct profile {
    const char *template_reference;
    struct shape shape;
    json_t *env;            /* or NULL */
    json_t *secrets;        /* or NULL */
    json_t *network_policy; /* normalised, or NULL */
    uint32_t idle_timeout_s;
    uint32_t max_sandboxes;
};

/* Release the profile even after a failure. */
int profile_read(json_t *document, struct profile *profile, struct error *error);
void profile_release(struct profile *profile);

/* The same text for any two whose sandboxes get the same. The caller frees it. */
char *profile_identity(const struct profile *profile);
/* Appends what a model should know of it. */
void profile_describe(const struct profile *profile, struct buffer *to);
