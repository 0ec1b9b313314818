/*
 * A sandbox's secrets, and their injection into its requests. No I/O. It trusts the configuration,
 * and what the caller says of the connection; the fields are the guest's.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "gateway/scrub.h"
#include "http/head.h"
#include "proto/egress.h"

#define INJECTION_REPLACEMENTS_MAX 16 /* of placeholders, in one request */

struct policy;

/* One for the life of the gateway, so that rate limits and scrubbing span configurations. */
struct credentials;

struct credentials *credentials_new(void);
void credentials_free(struct credentials *credentials);

/*
 * Replaces the secrets with the configuration's "secrets" array, or with none if that is NULL or
 * cannot be used. Overwrites the values in `secrets`. Earlier values go on being scrubbed.
 */
int credentials_configure(struct credentials *credentials, json_t *secrets, struct error *error);

/* Has the credentials that header rules spell out scrubbed too. Call it before the above. */
void credentials_note_policy(struct credentials *credentials, const struct policy *policy);

/*
 * What to scrub the responses of `host` with, or NULL if no secret was ever bound to it. Ask for
 * each response. The result lives as long as `credentials`, and follows its configuration.
 */
const struct scrubber *credentials_scrubber(const struct credentials *credentials,
                                            const char *host);

/* A request that the policy has admitted. */
struct credential_request {
    const char *host; /* the name that was dialled: lower case, without a port */
    uint16_t port;
    bool is_verified_tls; /* otherwise no credential is injected */
    const char *method;
    const char *target;              /* the path and query, as they will be sent */
    const struct http_field *fields; /* without HTTP/2's pseudo-fields */
    size_t field_count;
    bool is_echoed; /* its answer will repeat it, so it gets nothing */
};

struct injection {
    /* To send in place of the request's. Those that are unchanged point into the request. */
    struct http_field *fields;
    size_t field_count;
    bool has_secret; /* then HPACK should not index the fields */

    /* Otherwise 0. Answer with this status and sentence, and send nothing upstream. */
    int refusal_status;
    char refusal[AUDIT_TEXT_MAX];
    unsigned retry_after_seconds; /* with 429 */

    /* To audit: AUDIT_INJECT for each secret, or one AUDIT_DENY. Valid until the next configure. */
    struct injection_event {
        enum audit_decision decision;
        const char *secret;
        const char *rule; /* a rule's id, or "placeholder" */
        const char *reason;
        uint64_t serial; /* of the value, in the scrubber; 0 for a rule's text or a denial */
    } * events;
    size_t event_count;

    char **owned;
    size_t owned_count;
};

/*
 * Sets the fields of the policy's rules, and replaces placeholders in the others. Always
 * fills `injection`; release it once the head is written.
 */
void credentials_inject(struct credentials *credentials, const struct policy *policy,
                        const struct credential_request *request, int64_t wall_ms,
                        struct injection *injection);
/* Wipes the values. Harmless for a zeroed one. */
void injection_release(struct injection *injection);
