/*
 * Sandboxes, as API fronts see them. A sandbox pointer is good until control returns to the loop;
 * keep the id for longer. Another tenant's sandbox does not exist.
 */
#pragma once

#include "core/base.h"
#include "core/egress.h"
#include "core/guest.h"
#include "store/idempotency.h"
#include "store/operations.h"

#define SANDBOX_ID_PREFIX "sbx_"

struct sandbox {
    struct sandbox_record record;

    struct core *core;
    struct list node;
    struct list operations; /* unfinished, in order; the first may be running */
    struct list streams;    /* waiting for it to run */
    bool is_busy;           /* waiting for its base, its VM or its gateway */
    struct base *base;
    struct base_waiter base_waiter;
    struct vm *vm;
    struct egress *egress; /* NULL until it first has a network */
    struct egress_waiter egress_waiter;
};

/* The front has checked each member against its limits. */
struct sandbox_request {
    const char *tenant;
    const char *template_reference;
    const char *name;       /* or NULL */
    json_t *env;            /* or NULL */
    json_t *metadata;       /* or NULL */
    struct shape shape;     /* 0 for the default */
    json_t *network_policy; /* normalised, or NULL for no network */
    json_t *secrets;        /* variables and the names of their secrets, or NULL */
};

struct sandbox_changes {
    json_t *metadata;   /* replaces the map; NULL keeps it */
    struct shape shape; /* vcpu and memory_mib; 0 keeps each */
    bool sets_network_policy;
    json_t *network_policy; /* normalised, or NULL for no network */
};

/* Fails with ERROR_NOT_FOUND. */
struct sandbox *sandbox_find(struct core *core, const char *tenant, const char *id,
                             struct error *error);

/* Up to `limit` sandboxes whose ordinal is below `before`, newest first. Returns how many. */
int sandbox_list(struct core *core, const char *tenant, int64_t before, int limit,
                 struct sandbox **sandboxes, struct error *error);

/*
 * These record an operation, with `idempotency` (or NULL) leading to its id, and return that
 * record, which may have completed already. When they fail they leave nothing behind: create
 * fails with ERROR_QUOTA or ERROR_CAPACITY. An unknown template is an operation that has failed.
 */
int sandbox_create(struct core *core, const struct sandbox_request *request,
                   const struct idempotency *idempotency, struct operation_record *operation,
                   struct error *error);
int sandbox_update(struct sandbox *sandbox, const struct sandbox_changes *changes,
                   const struct idempotency *idempotency, struct operation_record *operation,
                   struct error *error);
int sandbox_delete(struct sandbox *sandbox, const struct idempotency *idempotency,
                   struct operation_record *operation, struct error *error);

/*
 * 0 if it runs or soon will. Otherwise ERROR_CONFLICT, with the details `reason` =
 * `sandbox_not_running` and `state`.
 */
int sandbox_check_usable(const struct sandbox *sandbox, struct error *error);

/*
 * Starts an exchange with the agent, as soon as the sandbox runs. It may outlive the sandbox, and
 * then fails. Fails at once as sandbox_check_usable does.
 */
struct guest_stream *sandbox_open_stream(struct sandbox *sandbox, const struct message *request,
                                         const struct guest_handler *handler, void *owner,
                                         struct error *error);
