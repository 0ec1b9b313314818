/*
 * The audit log: what gateways decided, and what was changed with which key. Events are written in
 * batches and kept within limits that each sandbox and tenant has to itself.
 */
#pragma once

#include "core/core.h"
#include "proto/egress.h"
#include "store/audit.h"

#define AUDIT_LIFETIME_MS (INT64_C(30) * 24 * 60 * 60 * 1000)
/* For each decision apart, so that a guest cannot bury its denials under allowed requests. */
#define AUDIT_SANDBOX_EVENTS_MAX 5000
#define AUDIT_BATCH_MS 250
#define AUDIT_BATCH_EVENTS_MAX 1024
/* While the database takes nothing, as on a full disk, events wait in memory. */
#define AUDIT_RETRY_MS 2000
#define AUDIT_WAITING_ACTIONS_MAX 4096
/* From gateways, and as many again from the API. */
#define AUDIT_TENANT_EVENTS_MAX 200000
#define AUDIT_TENANT_WATCHERS_MAX 32

struct audit_watcher {
    struct list node; /* remove it from its list to stop watching */
    const char *tenant;
    /* The tenant's log has grown. This comes in the midst of other work, so it only takes note. */
    void (*on_event)(struct audit_watcher *watcher);
};

extern const char *const audit_decision_names[AUDIT_DECISION_END];

/* `core->loop` and `core->store` are set. */
void audit_open(struct core *core);
/*
 * Writes what is waiting, and leaves no handle on the loop. Later events are written at once.
 * Harmless if it was never opened.
 */
void audit_close(struct core *core);
/* Removes what is too old, and what a tenant has too much of. */
void audit_expire(struct core *core);

/* `event` is an EGRESS_AUDIT from that sandbox's gateway, and is not trusted. */
void audit_gateway_event(struct core *core, const char *tenant, const char *sandbox_id,
                         const struct egress_message *event);
/* For a change, as in "secret.rotate". `sandbox_id` may be NULL. Takes over `details`. */
void audit_action(struct core *core, const char *tenant, const char *sandbox_id, const char *action,
                  json_t *details);

/* Fails past the tenant's limit, and once the log is closed. */
int audit_watch(struct core *core, struct audit_watcher *watcher, struct error *error);

/* The ordinal after which a new follower starts. It is before any event that a list still lacks. */
int64_t audit_present(struct core *core);
/* As store_list_audit, with what is still waiting. */
int audit_list(struct core *core, const struct audit_query *query, audit_visitor *visit,
               void *context, struct error *error);
