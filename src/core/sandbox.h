/*
 * Sandboxes, as API fronts see them. A sandbox pointer is good until control returns to the loop;
 * keep the id for longer. Another tenant's sandbox does not exist.
 */
#pragma once

#include "core/base.h"
#include "core/egress.h"
#include "core/guest.h"
#include "core/idle.h"
#include "core/rolling.h"
#include "core/saved.h"
#include "proto/launch.h"
#include "store/idempotency.h"
#include "store/operations.h"
#include "store/terms.h"

/* A sandbox takes the id of the pooled VM that it claims. */
#define SANDBOX_ID_PREFIX VM_ID_PREFIX
#define FORK_COUNT_MAX 100

struct sandbox {
    struct sandbox_record record;

    struct core *core;
    struct list node;
    struct list operations;  /* unfinished, in order; the first may be running */
    struct list streams;     /* waiting for it to run */
    struct list connected;   /* streams to its VM */
    struct run *run;         /* the work under way, or NULL */
    struct base *base;       /* that the record's blueprint names, if there is one */
    struct saved *saved;     /* that the record names, or NULL */
    struct saved *origin;    /* while it is created from a snapshot or by a fork */
    uint64_t kept_disk_size; /* while it is stopped or has failed */
    struct vm *vm;
    struct egress *egress; /* NULL until its VM first has a network */
    struct idle idle;
    struct alarm rolling_alarm;
    bool is_advancing;
    bool is_unrecorded; /* the store had no room for the last change of its state */
};

/* The front has checked each member against its limits. */
struct sandbox_request {
    const char *tenant;
    const char *template_reference;   /* or the id of a snapshot */
    const char *name;                 /* or NULL */
    json_t *env;                      /* or NULL */
    json_t *metadata;                 /* or NULL */
    struct shape shape;               /* 0 for the default */
    json_t *network_policy;           /* normalised, or NULL for no network */
    json_t *secrets;                  /* variables and the names of their secrets, or NULL */
    const struct idle_rules *idle;    /* or NULL for the default */
    const struct terms_record *terms; /* or NULL */
};

struct sandbox_changes {
    json_t *metadata;   /* replaces the map; NULL keeps it */
    struct shape shape; /* vcpu and memory_mib; 0 keeps each */
    bool sets_network_policy;
    json_t *network_policy;        /* normalised, or NULL for no network */
    const struct idle_rules *idle; /* NULL keeps them; others restart the clocks */
    const struct rolling *rolling; /* NULL keeps it; it comes alone, and names the operation */
};

/* Fails with ERROR_NOT_FOUND. */
struct sandbox *sandbox_find(struct core *core, const char *tenant, const char *id,
                             struct error *error);

/* Whoever it belongs to, or NULL: for the core, and for requests whose token decides. */
struct sandbox *sandbox_lookup(struct core *core, const char *id);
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
/*
 * Any kind but create and update. It is accepted in every state, and fails as an operation if its
 * turn comes in a wrong one. A fork fails at once as a create does. `arguments` may be NULL.
 */
int sandbox_act(struct sandbox *sandbox, enum operation_kind kind,
                const struct operation_arguments *arguments, const struct idempotency *idempotency,
                struct operation_record *operation, struct error *error);

/* The same for the server's own reason, which goes into the audit log. It may free the sandbox. */
int sandbox_act_unasked(struct sandbox *sandbox, enum operation_kind kind, const char *cause,
                        struct operation_record *operation, struct error *error);

/* What clients are told: the record's state, or the transition that is under way. */
enum sandbox_state sandbox_state(const struct sandbox *sandbox);
/* The state that it will be in if all its operations succeed. */
enum sandbox_state sandbox_destination(const struct sandbox *sandbox);
/* Whether it has a VM, or is about to get its first. */
bool sandbox_is_live(const struct sandbox *sandbox);
/* Whether a stream that is opened now reaches the guest without waiting for an operation. */
bool sandbox_is_reachable(const struct sandbox *sandbox);

/*
 * 0 if it runs or soon will, perhaps because this call has woken it. Otherwise ERROR_CONFLICT, with
 * the details `reason` = `sandbox_not_running` and `state`, or the reason why it cannot be woken.
 */
int sandbox_use(struct sandbox *sandbox, enum activity activity, struct error *error);

/*
 * Starts an exchange with the agent, as soon as the sandbox runs. It may outlive the sandbox, and
 * then fails. Fails at once as sandbox_use does, with the activity that the request implies.
 */
struct guest_stream *sandbox_open_stream(struct sandbox *sandbox, const struct message *request,
                                         const struct guest_handler *handler, void *owner,
                                         struct error *error);
