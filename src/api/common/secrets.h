/* What the fronts' routes for secrets share. */
#pragma once

#include "api/common/call.h"
#include "core/secret.h"

#define SECRET_BODY_MAX KIB(128)

void call_audit_secret(struct call *call, const char *action, const struct secret_record *secret);
/* Replies once each of the tenant's gateways has the change: 200, or 204 if `body` is NULL. */
int call_reply_when_in_force(struct call *call, json_t *body);

/* Deletes it, logs that, and replies as above. */
int call_delete_secret(struct call *call, struct secret_record *secret, struct error *error);

/* A new array of up to `limit` whose names follow `after`. `next` is "" if no more do. */
json_t *call_list_secrets(const struct call *call, const char *after, int limit,
                          json_t *(*describe)(const struct secret_record *secret),
                          char next[SECRET_NAME_SIZE], struct error *error);
