#include "core/pool.h"

#include "base/log.h"
#include "base/memory.h"
#include "core/admission.h"
#include "core/egress.h"
#include "core/template.h"

/* The sandbox that has just left should have the CPU first. */
#define REFILL_DELAY_MS 100
#define RETRY_DELAY_MS 5000
/*
 * A clone faults its pages in and, if emulated, translates its code on first use. A base has seldom
 * read `env`, so that covers reading a program from the image too.
 */
#define WARM_UP_SCRIPT "env bash -c 'echo warm'"

static void refill(uv_timer_t *timer);

static void refill_after(struct core *core, uint64_t delay_ms)
{
    if (!core->stopping && !uv_is_active((uv_handle_t *)&core->refill_timer))
        uv_timer_start(&core->refill_timer, refill, delay_ms, 0);
}

static void take_out(struct pool *pool, struct vm *vm)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < pool->count; i++) {
        if (pool->paused[i] != vm)
            pool->paused[kept++] = pool->paused[i];
    }
    pool->count = kept;
    if (pool->filling == vm)
        pool->filling = NULL;
}

static void on_failure(struct vm *vm, const struct error *error)
{
    log_warning("the pooled VM %s failed: %s", vm->id, error->message);
    take_out(vm->owner, vm);
    refill_after(vm->core, RETRY_DELAY_MS);
    vm_stop(vm, NULL);
}

static void on_paused(struct vm *vm)
{
    struct pool *pool = vm->owner;

    vm_promote(vm);
    pool->paused[pool->count++] = TAKE(pool->filling);
    log_info("%s waits in the pool of '%s' (%u of %u)", vm->id, pool->base->release->name,
             pool->count, pool->size);
    refill_after(vm->core, 0);
}

static void on_rehearsed(struct vm *vm)
{
    vm_request(vm, &(struct message){MESSAGE_PAUSE}, on_paused);
}

/* Setting the clock is all that a claim asks of the guest, so that is warmed too. */
static void on_warm(struct vm *vm)
{
    vm_set_clock(vm, on_rehearsed);
}

static void on_identified(struct vm *vm)
{
    vm_warm_up(vm, WARM_UP_SCRIPT, on_warm);
}

static void on_restored(struct vm *vm)
{
    egress_stand_by(vm);
    vm_identify(vm, on_identified);
}

static void on_base_done(struct base_waiter *waiter, const struct error *error)
{
    struct pool *pool = CONTAINER_OF(waiter, struct pool, base_waiter);

    if (error)
        log_warning("a pool stays empty: %s", error->message);
    refill_after(pool->base->core, error ? RETRY_DELAY_MS : 0);
}

static void refill(uv_timer_t *timer)
{
    struct core *core = CONTAINER_OF(timer, struct core, refill_timer);
    struct pool *emptiest = NULL;
    uint64_t waiting_mib = 0;
    struct error error;
    char id[ID_SIZE];

    LIST_EACH (pool, &core->pools, struct pool, node) {
        if (pool->filling)
            return;
        waiting_mib += (uint64_t)pool->count * pool->base->shape.memory_mib;
        if (pool->base->state != BASE_READY && list_is_empty(&pool->base_waiter.node))
            base_wait(pool->base, &pool->base_waiter);
        if (pool->base->state == BASE_READY && pool->count < pool->size &&
            (!emptiest || pool->count < emptiest->count))
            emptiest = pool;
    }
    if (!emptiest)
        return;
    if (admission_check_host(core, quota_of_shape(emptiest->base->shape, 1), waiting_mib, &error) <
        0) {
        refill_after(core, RETRY_DELAY_MS);
        return;
    }
    id_generate(id, VM_ID_PREFIX);
    struct base *base = emptiest->base;
    struct vm_source source = {VM_RESTORE, base->blueprint, base, .in_background = true};
    emptiest->filling = vm_start(core, id, &source, emptiest, on_failure, on_restored);
}

static void pool_free(struct pool *pool)
{
    if (pool->filling)
        vm_stop(pool->filling, NULL);
    for (uint32_t i = 0; i < pool->count; i++)
        vm_stop(pool->paused[i], NULL);
    list_remove(&pool->node);
    list_remove(&pool->base_waiter.node);
    base_release(pool->base);
    free(pool->paused);
    free(pool);
}

static struct pool *pool_find(struct core *core, const struct base *base)
{
    LIST_EACH (pool, &core->pools, struct pool, node) {
        if (pool->base == base)
            return pool;
    }
    return NULL;
}

static void pool_add(struct base *base, uint32_t size)
{
    struct pool *pool = NEW(struct pool);

    pool->base = base_hold(base);
    pool->base_waiter.on_done = on_base_done;
    list_init(&pool->base_waiter.node);
    pool->size = size;
    pool->paused = xzalloc(size * sizeof(struct vm *));
    list_append(&base->core->pools, &pool->node);
}

static const struct release *release_of_setting(struct core *core, const struct pool_config *config)
{
    return template_resolve(core, config->tenant ? config->tenant : "", config->template_name,
                            &(struct error){0});
}

/* Holds the base that a setting names today. NULL if it names none. */
static struct base *get_base(struct core *core, const struct pool_config *config)
{
    const struct release *release = release_of_setting(core, config);

    return release ? base_get(release, shape_or(config->shape, release->config.shape)) : NULL;
}

/* A later setting for the same release and shape replaces an earlier one. */
static uint32_t wanted_size(const struct core *core, struct base *const *bases,
                            const struct base *base)
{
    if (maintenance_is_on(core))
        return 0;
    for (size_t i = core->config.pool_count; i > 0; i--) {
        if (bases[i - 1] == base)
            return core->config.pools[i - 1].size;
    }
    return 0;
}

void pools_follow_tags(struct core *core)
{
    size_t count = core->config.pool_count;

    if (core->stopping || count == 0)
        return;

    AUTO_FREE struct base **bases = xzalloc(count * sizeof(struct base *));
    for (size_t i = 0; i < count; i++)
        bases[i] = get_base(core, &core->config.pools[i]);
    LIST_EACH (pool, &core->pools, struct pool, node) {
        if (pool->size != wanted_size(core, bases, pool->base))
            pool_free(pool);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t size = wanted_size(core, bases, bases[i]);

        if (bases[i] && size > 0 && !pool_find(core, bases[i]))
            pool_add(bases[i], size);
    }
    for (size_t i = 0; i < count; i++)
        base_release(bases[i]);
    refill_after(core, 0);
}

/* A tenant's template may be built later, and so may a built-in one be prepared. */
int pools_start(struct core *core, struct error *error)
{
    for (size_t i = 0; i < core->config.pool_count; i++) {
        const struct pool_config *config = &core->config.pools[i];
        const char *reference = config->template_name;

        if (config->size > 0 && template_provide(core, reference, error) < 0)
            log_info("%s", error->message);
        if (config->tenant || template_name_is_built_in(reference) ||
            template_resolve(core, "", reference, error))
            continue;
        return FAIL_WRAP(error, "cannot make a pool (a tenant's template is written TENANT/NAME)");
    }
    pools_follow_tags(core);
    return 0;
}

void pools_stop(struct core *core)
{
    uv_timer_stop(&core->refill_timer);
    LIST_EACH (pool, &core->pools, struct pool, node)
        pool_free(pool);
}

/* It does not call get_base, which would make a base only to look at it. */
static const struct pool *pool_of_setting(struct core *core, size_t index)
{
    const struct pool_config *config = &core->config.pools[index];
    const struct release *release = release_of_setting(core, config);

    LIST_EACH (pool, &core->pools, struct pool, node) {
        if (release && pool->base->release == release &&
            shape_equal(pool->base->shape, shape_or(config->shape, release->config.shape)))
            return pool;
    }
    return NULL;
}

struct pool_status pool_status(struct core *core, size_t index)
{
    const struct pool *pool = pool_of_setting(core, index);
    const struct pool_config *config = &core->config.pools[index];

    if (!pool)
        return (struct pool_status){.size = release_of_setting(core, config) ? 0 : config->size};
    for (size_t later = index + 1; later < core->config.pool_count; later++) {
        if (pool_of_setting(core, later) == pool)
            return (struct pool_status){0};
    }
    return (struct pool_status){pool->base, pool->size, pool->count};
}

struct vm *pool_peek(struct core *core, const struct base *base)
{
    struct pool *pool = pool_find(core, base);

    return pool && pool->count > 0 ? pool->paused[0] : NULL;
}

void pool_claim(struct vm *vm, void *owner, vm_failure *on_owner_failure)
{
    take_out(vm->owner, vm);
    vm->owner = owner;
    vm->on_failure = on_owner_failure;
    refill_after(vm->core, REFILL_DELAY_MS);
}
