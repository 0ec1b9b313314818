/* Sandboxes, as E2B's replies show them. The caller owns each result. */
#pragma once

#include "api/common/call.h"

enum e2b_state {
    E2B_GONE, /* failed, or on its way out */
    E2B_RUNNING,
    E2B_PAUSED,
};

enum e2b_state e2b_state_of(const struct sandbox *sandbox);

/* What an SDK needs to use it, tokens included. */
json_t *e2b_describe_access(const struct call *call, const struct sandbox *sandbox);
/* An entry of a list. It holds no token. */
json_t *e2b_describe_listed(const struct sandbox *sandbox, struct error *error);
json_t *e2b_describe_fully(const struct call *call, const struct sandbox *sandbox,
                           struct error *error);

/* A new object: the variables by which programs recognise an E2B sandbox. */
json_t *e2b_variables(const struct sandbox *sandbox);
