/*
 * The audit log: what gateways decided, and what was changed with which key. Events are written in
 * batches and kept within limits that each sandbox and tenant has to itself.
 */
#pragma once

#include "core/core.h"
#include "proto/egress.h"

/* `core->loop` and `core->store` are set. */
void audit_open(struct core *core);
/* Writes what is waiting, and leaves no handle on the loop. Later events are written at once. */
void audit_close(struct core *core);
/* Removes what is too old. */
void audit_expire(struct core *core);

/* `event` is an EGRESS_AUDIT from that sandbox's gateway, and is not trusted. */
void audit_gateway_event(struct core *core, const char *tenant, const char *sandbox_id,
                         const struct egress_message *event);
