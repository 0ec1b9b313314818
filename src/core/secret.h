/*
 * Tenants' secrets. A value comes in through the API, rests encrypted under a key that is not in
 * the database, and goes out only to the gateways of sandboxes that were granted it.
 */
#pragma once

#include "base/json.h"
#include "core/core.h"

#define SECRETS_KEY_FILE "secrets.key"

/*
 * Reads the key into `core->secrets`, or makes one if no secret is stored. The store is open.
 * Fails if the key is missing or is not the one that the stored secrets need.
 */
int secrets_open(struct core *core, struct error *error);
/* Harmless if it was never opened. */
void secrets_release(struct core *core);

/*
 * `variables` is {"VAR": "secret name"} or NULL. Sets each variable in `env` to its placeholder,
 * and returns the grants to store with the sandbox: an object, perhaps empty, that holds no value.
 */
json_t *secrets_grant(struct core *core, const char *tenant, const json_t *variables, json_t *env,
                      struct error *error);
/* Each credential rule must name the tenant's secrets, bound to its host. `policy` may be NULL. */
int secrets_check_policy(struct core *core, const char *tenant, const json_t *policy,
                         struct error *error);
/*
 * The "secrets" of a gateway's configuration: those granted, and those that the policy's rules
 * name. Either may be NULL. In the server, jansson wipes what it frees.
 */
json_t *secrets_for_gateway(struct core *core, const char *tenant, const json_t *grants,
                            const json_t *policy, struct error *error);
