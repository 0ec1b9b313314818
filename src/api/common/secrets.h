/* What every front does after a change to a secret. */
#pragma once

#include "api/common/call.h"
#include "core/secret.h"

#define SECRET_BODY_MAX KIB(128)

void call_audit_secret(struct call *call, const char *action, const struct secret_record *secret);
/* Replies once each of the tenant's gateways has the change: 200, or 204 if `body` is NULL. */
int call_reply_when_in_force(struct call *call, json_t *body);
