/* What each Idempotency-Key led to, so that a repeated request gets the first one's result. */
#pragma once

#include "base/crypto.h"
#include "base/id.h"
#include "store/store.h"

#define IDEMPOTENCY_LIFETIME_MS (INT64_C(24) * 60 * 60 * 1000)

struct idempotency {
    const char *tenant;
    const char *route; /* the method and the route's template */
    const char *key;
    char fingerprint[SHA256_HEX_SIZE]; /* of the request */
};

/*
 * 1 and the result if the request was seen before, 0 if the key is unused. The same key with
 * another request is ERROR_CONFLICT. A NULL `request`, here and below, has no key.
 */
int store_find_idempotent(struct store *store, const struct idempotency *request,
                          char result[ID_SIZE], struct error *error);
/* Call it in the transaction that records the result, so that neither exists without the other. */
int store_put_idempotent(struct store *store, const struct idempotency *request, const char *result,
                         int64_t lifetime_ms, struct error *error);
int store_delete_expired_idempotent(struct store *store, struct error *error);
/* Of each tenant's keys, keeps the `kept` that expire last. */
int store_trim_tenants_idempotent(struct store *store, int kept, struct error *error);
