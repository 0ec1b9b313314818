/*
 * The outbound part of E2B's `network`, to and from a sandbox's policy. The inbound members
 * (allowPublicTraffic, maskRequestHost and httpsPorts) are left to the caller.
 */
#pragma once

#include "core/sandbox.h"

/*
 * Reads `network` and `allow_internet_access` of a create's body; either may be absent. The caller
 * owns *policy, which is normalised, or NULL for no network. Unknown members of `network` are
 * refused. Nothing is stored, so nothing has to be undone if the create fails.
 */
int e2b_network_read(struct core *core, const char *tenant, json_t *body, json_t **policy,
                     struct error *error);

/* Sets `allowInternetAccess` and the object `network` in a sandbox's detail. */
int e2b_network_describe(const struct sandbox *sandbox, json_t *detail, struct error *error);
