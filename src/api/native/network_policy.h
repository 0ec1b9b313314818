/* A sandbox's network policy in requests. Each sets *policy to its normal form, or leaves it NULL.
 */
#pragma once

#include "api/common/errors.h"

int network_policy_read(json_t *body, json_t **policy, struct error *error);
/* For a PATCH, which wraps it with a mode. */
int network_policy_read_change(json_t *body, json_t **policy, struct error *error);

struct call;

/* Holds If-Match and If-None-Match against the present policy, which may be NULL. */
int network_policy_check_conditions(const struct call *call, const json_t *policy,
                                    struct error *error);
