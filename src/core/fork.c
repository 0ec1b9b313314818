#include "core/fork.h"

#include "base/clock.h"
#include "base/memory.h"
#include "core/admission.h"
#include "core/steps.h"
#include "core/terms.h"
#include "store/exposures.h"

struct child {
    struct sandbox_record record;
    struct operation_record operation; /* that creates or deletes it */
    struct operation_waiter waiter;
    struct brood *brood;
};

struct brood {
    struct run *run;
    uint32_t count;
    uint32_t pending;
    struct error failure; /* the first; its code is 0 if there was none */
    struct child children[];
};

static struct sandbox *find_child(struct core *core, const struct operation_record *fork,
                                  uint32_t index)
{
    char id[ID_SIZE];

    operation_child_id(fork, index, id);
    return sandbox_lookup(core, id);
}

bool fork_has_children(struct core *core, const struct operation_record *fork)
{
    for (uint32_t i = 0; i < fork->arguments.count; i++) {
        if (find_child(core, fork, i))
            return true;
    }
    return false;
}

uint32_t fork_expected_children(const struct sandbox *sandbox)
{
    uint32_t count = 0;

    LIST_EACH (operation, &sandbox->operations, struct operation, node) {
        const struct operation_record *record = &operation->record;

        if (record->kind == OPERATION_FORK && !fork_has_children(sandbox->core, record))
            count += record->arguments.count;
    }
    return count;
}

int admit_children(struct run *run, struct error *error)
{
    const struct sandbox_record *parent = &run->sandbox->record;
    uint32_t count = run->operation->record.arguments.count;

    return admission_check(run->core, parent->tenant, quota_of_shape(parent->shape, count), error);
}

/* A child has its parent's policy and grants, but neither its name nor its checkpoints. */
static struct sandbox_record record_of_child(const struct run *run, uint32_t index)
{
    const struct sandbox_record *parent = &run->sandbox->record;
    int64_t now_ms = clock_wall_ms();
    struct sandbox_record record = {
        .tenant = xstrdup(parent->tenant),
        .ordinal = core_next_ordinal(run->core),
        .state = SANDBOX_CREATING,
        .template_name = xstrdup(parent->template_name),
        .template_digest = xstrdup(parent->template_digest),
        .blueprint = json_incref(run->saved->blueprint),
        .user = xstrdup(parent->user),
        .env = json_incref(parent->env),
        .metadata = json_incref(parent->metadata),
        .network_policy = json_incref(parent->network_policy),
        .grants = json_incref(parent->grants),
        .requested = parent->requested,
        .shape = parent->shape,
        .idle_policy = json_incref(parent->idle_policy),
        .forked_from = xstrdup(parent->id),
        .accessed_ms = now_ms,
        .commanded_ms = now_ms,
        .created_ms = now_ms,
        .updated_ms = now_ms,
    };

    operation_child_id(&run->operation->record, index, record.id);
    return record;
}

static int store_children(struct store *store, const struct brood *brood, struct error *error)
{
    struct terms_record terms;
    int has_terms = terms_get(brood->run->sandbox, &terms, error);
    int result = 0;

    if (has_terms < 0 || store_begin(store, SURVIVES_CRASH, error) < 0)
        return -1;
    for (uint32_t i = 0; result >= 0 && i < brood->count; i++) {
        result = store_insert_sandbox(store, &brood->children[i].record, error);
        if (result >= 0)
            result = store_put_operation(store, &brood->children[i].operation, error);
        if (result >= 0 && has_terms)
            result = terms_insert(store, brood->children[i].record.id, terms, error);
        /* A child has its parent's servers, and must admit nobody whom the parent keeps out. */
        if (result >= 0)
            result = store_copy_restrictions(store, brood->run->sandbox->record.id,
                                             brood->children[i].record.id, terms.has_public_ports,
                                             error);
    }
    return store_end(store, result, error);
}

static struct brood *brood_new(struct run *run)
{
    uint32_t count = run->operation->record.arguments.count;
    struct brood *brood = xzalloc(sizeof(struct brood) + count * sizeof(struct child));

    brood->run = run;
    brood->count = count;
    /* One more than the children, so that none of them ends the wait before all have begun. */
    brood->pending = 1;
    for (uint32_t i = 0; i < count; i++)
        brood->children[i].brood = brood;
    return brood;
}

static void count_down(struct brood *brood)
{
    if (--brood->pending > 0)
        return;
    run_continue(brood->run, brood->failure.code ? &brood->failure : NULL);
    free(brood);
}

static void on_created(struct operation_waiter *waiter, const struct operation_record *create)
{
    struct brood *brood = CONTAINER_OF(waiter, struct child, waiter)->brood;

    if (create->error_code && !brood->failure.code)
        error_set(&brood->failure, create->error_code, "a child did not start: %s",
                  create->error_message);
    count_down(brood);
}

static void start_child(struct child *child)
{
    const struct run *run = child->brood->run;
    struct sandbox *sandbox = sandbox_add(run->core, &child->record);

    sandbox->origin = saved_hold(run->saved);
    operation_enqueue(sandbox, &child->operation);
    child->waiter.on_complete = on_created;
    child->brood->pending += operation_wait(run->core, &child->operation, &child->waiter);
    lifecycle_advance(sandbox);
}

int start_children(struct run *run, struct error *error)
{
    AUTO_FREE struct brood *brood = brood_new(run);
    uint32_t count = brood->count;

    for (uint32_t i = 0; i < count; i++) {
        struct child *child = &brood->children[i];

        child->record = record_of_child(run, i);
        child->operation =
            operation_record_new(OPERATION_CREATE, child->record.tenant, child->record.id);
    }
    if (store_children(run->core->store, brood, error) < 0) {
        for (uint32_t i = 0; i < count; i++)
            sandbox_record_release(&brood->children[i].record);
        return -1;
    }

    for (uint32_t i = 0; i < count; i++)
        start_child(&brood->children[i]);
    count_down(TAKE(brood));
    return STEP_WAITS;
}

/* For a fork that an earlier server began. */
int check_children(struct run *run, struct error *error)
{
    const struct operation_record *fork = &run->operation->record;

    for (uint32_t i = 0; i < fork->arguments.count; i++) {
        const struct sandbox *child = find_child(run->core, fork, i);

        if (!child || child->record.state == SANDBOX_CREATING ||
            child->record.state == SANDBOX_FAILED || sandbox_destination(child) == SANDBOX_DELETED)
            return FAIL(error, ERROR_UNAVAILABLE,
                        "the server ended while the children were starting");
    }
    return 0;
}

static void on_deleted(struct operation_waiter *waiter,
                       UNUSED const struct operation_record *record)
{
    count_down(CONTAINER_OF(waiter, struct child, waiter)->brood);
}

/* It waits, so that whoever hears of the failure finds no child, and has the quota back. */
int delete_children(struct run *run, UNUSED struct error *error)
{
    struct brood *brood = brood_new(run);

    for (uint32_t i = 0; i < brood->count; i++) {
        struct sandbox *sandbox = find_child(run->core, &run->operation->record, i);
        struct child *child = &brood->children[i];

        child->waiter.on_complete = on_deleted;
        if (sandbox && sandbox_act(sandbox, OPERATION_DELETE, NULL, NULL, &child->operation,
                                   &brood->failure) == 0)
            brood->pending += operation_wait(run->core, &child->operation, &child->waiter);
    }
    count_down(brood);
    return STEP_WAITS;
}
