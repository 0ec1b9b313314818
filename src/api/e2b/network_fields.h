/*
 * E2B's spelling of what a sandbox may reach, to and from a policy. No I/O; trusts nothing. The
 * policies here are drafts: a {"secret"} part holds a name instead of an id.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* A name and "}" follow. */
#define E2B_SECRET_MARK "${e2b.secrets."

enum e2b_network_body {
    E2B_NETWORK_OF_CREATE, /* the rules are in its `network` */
    E2B_NETWORK_OF_UPDATE,
};

/* The caller owns *draft, which is in normal form, or NULL for no network. */
int e2b_network_to_draft(json_t *body, enum e2b_network_body kind, json_t **draft,
                         struct error *error);
/* Sets `allowInternetAccess` and `network` in `detail`. `draft` may be NULL. */
void e2b_network_from_draft(const json_t *draft, json_t *detail);
