/*
 * Tenants' secrets. A value comes in through the API, rests encrypted under a key that is not in
 * the database, and goes out only to the gateways of sandboxes that were granted it. Requests come
 * straight from clients and are checked here. No error repeats a value.
 */
#pragma once

#include "core/core.h"
#include "store/idempotency.h"
#include "store/secrets.h"

#define SECRETS_KEY_FILE "secrets.key"

#define SECRET_VALUE_MIN 4
#define SECRET_VALUE_MAX KIB(8)
#define SECRET_HOSTS_MAX 64
#define SECRET_FORMER_VALUES_MAX 3
#define TENANT_SECRETS_MAX 1000
/* Through variables, and as many again through the policy's rules. */
#define SANDBOX_SECRETS_MAX 32

/* Reads the key that the operator has named, if any, while the process still can. */
int secrets_gather(struct core *core, struct error *error);
/*
 * Once the store is open. Fails if secrets are stored and the key is missing or is not theirs.
 * From then on, jansson wipes what it frees.
 */
int secrets_open(struct core *core, struct error *error);
/* Harmless if it was never opened. */
void secrets_release(struct core *core);

/* Managing them. The caller releases `record`, also after a failure, and refreshes the gateways. */

struct secret_request {
    const char *value;
    const json_t *hosts;                   /* a rotation keeps them with NULL */
    int64_t expires_ms;                    /* of this value; 0 for never */
    int64_t per_minute;                    /* 0 for no limit; a rotation keeps it with -1 */
    const struct idempotency *idempotency; /* or NULL */
    json_t *metadata;                      /* a rotation keeps it with NULL */
    /* A new secret may lack hosts. It then goes where a rule names it, and has no placeholder. */
    bool may_be_unbound;
};

int secret_create(struct core *core, const char *tenant, const char *name,
                  const struct secret_request *request, struct secret_record *record,
                  struct error *error);
/* `reference` is an id or a name. Fails with ERROR_NOT_FOUND. */
int secret_get(struct core *core, const char *tenant, const char *reference,
               struct secret_record *record, struct error *error);
/* These two take a record from secret_get. */
int secret_rotate(struct core *core, struct secret_record *record,
                  const struct secret_request *request, struct error *error);
int secret_delete(struct core *core, struct secret_record *record, struct error *error);

#define PLACEHOLDER_SIZE 64
void secret_placeholder(const struct secret_record *record, char placeholder[PLACEHOLDER_SIZE]);

/* Stands for a value where requests are compared. Without the key it confirms no guess. */
int secrets_digest(struct core *core, const char *value, char digest[SHA256_HEX_SIZE],
                   struct error *error);

/* Giving them to sandboxes. */

/*
 * `variables` is {"VAR": "secret name"} or NULL. Sets each variable in `env` to its placeholder,
 * and returns the grants to store with the sandbox: {"VAR": "secret id"}, perhaps empty.
 */
json_t *secrets_grant(struct core *core, const char *tenant, const json_t *variables, json_t *env,
                      struct error *error);
/*
 * Each rule must name the tenant's secrets, bound to its host or unbound, and hold only texts that
 * were sealed for it. `policy` may be NULL.
 */
int secrets_check_policy(struct core *core, const char *tenant, const json_t *policy,
                         struct error *error);
/*
 * The "secrets" of a gateway's configuration: those granted, and those that the policy's rules
 * name. Either may be NULL. Policies here are in their normal form.
 */
json_t *secrets_for_gateway(struct core *core, const char *tenant, const json_t *grants,
                            const json_t *policy, struct error *error);

/* The parts of a policy's header rules. */

struct header_part {
    const char *tenant;
    const char *host;
    const char *header;
    bool is_alone; /* in its header */
    json_t *value;
};

typedef int header_part_changer(struct core *core, const struct header_part *part,
                                struct error *error);

/* Stops at the first failure, and adds to the error where that was. */
int header_parts_change(struct core *core, const char *tenant, json_t *policy,
                        header_part_changer *change, struct error *error);
/* Encrypts their texts in place, but for short words beside another part. */
int secrets_seal_policy(struct core *core, const char *tenant, json_t *policy, struct error *error);
/* A copy with none of them sealed, for a gateway. */
json_t *secrets_open_policy(struct core *core, const char *tenant, const json_t *policy,
                            struct error *error);
/* The name or the pattern that one of `header_rules` is for. */
const char *header_rule_host(const json_t *rule);
