/* What each tenant may have of the bases: in the cache, free of charge, and in the queue to boot.
 */
#include "base/text.h"
#include "core/release.h"
#include "core/sandbox.h"

static bool is_cached(const struct base *base)
{
    return base->users == 0 && base->state == BASE_READY && base->release && !base_is_kept(base);
}

/* How many bases come before it among those that the tenant keeps; UNUSED_BASES_MAX if it is none.
 */
static size_t rank_for(const struct base *base, const char *tenant)
{
    const struct list *end = &base->core->bases;
    uint64_t size = base->size;
    size_t rank = 0;

    for (struct list *node = base->node.next; node != end; node = node->next) {
        const struct base *newer = CONTAINER_OF(node, struct base, node);

        if (is_cached(newer) && json_object_get(newer->tenants, tenant)) {
            size += newer->size;
            rank++;
        }
    }
    return rank > 0 && size > UNUSED_BASES_SIZE_MAX ? UNUSED_BASES_MAX : rank;
}

static size_t best_rank(const struct base *base)
{
    size_t best = UNUSED_BASES_MAX;
    const char *tenant;
    json_t *unused;

    json_object_foreach (base->tenants, tenant, unused) {
        size_t rank = rank_for(base, tenant);

        best = LESSER(best, rank);
    }
    return best;
}

struct base *bases_find_surplus(struct core *core)
{
    struct base *worst = NULL;
    size_t worst_rank = 0;
    size_t count = 0;

    LIST_EACH (base, &core->bases, struct base, node) {
        if (!is_cached(base))
            continue;

        size_t rank = best_rank(base);
        count++;
        if (!worst || rank > worst_rank) {
            worst = base;
            worst_rank = rank;
        }
    }
    return worst_rank == UNUSED_BASES_MAX || count > UNUSED_BASES_IN_ALL_MAX ? worst : NULL;
}

/* Its size, the first time. */
static uint64_t take_count(struct base *base)
{
    if (!base || !base->is_to_be_counted)
        return 0;
    base->is_to_be_counted = false;
    return base->size;
}

/* A few sandboxes and states, each small, could otherwise hold a large base apiece. */
static uint64_t size_held_by(struct core *core, const char *tenant)
{
    uint64_t size = 0;

    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        if (text_equal(sandbox->record.tenant, tenant))
            size += take_count(sandbox->base);
    }
    LIST_EACH (saved, &core->states, struct saved, node) {
        if (text_equal(saved->tenant, tenant))
            size += take_count(saved->base);
    }
    return size;
}

uint64_t bases_kept_size(struct core *core, const char *tenant)
{
    uint64_t size = 0;

    LIST_EACH (base, &core->bases, struct base, node) {
        const char *owner = base_is_kept(base) ? base->release->tenant : "";

        if (*owner && (!tenant || text_equal(owner, tenant)))
            size += base->size;
    }
    return size;
}

uint64_t bases_charged_size(struct core *core, const char *tenant)
{
    uint64_t chargeable = 0;

    LIST_EACH (base, &core->bases, struct base, node) {
        base->is_to_be_counted = !base_is_kept(base) && !base->is_stock && base->users > 0;
        chargeable += base->is_to_be_counted ? base->size : 0;
    }
    if (chargeable <= BASES_FREE_SIZE)
        return 0;

    uint64_t held = size_held_by(core, tenant);
    return held - LESSER(held, BASES_FREE_SIZE);
}

/* A kept one too: a pool boots it with no regard to the quota, and its tag may then move on. */
bool base_would_be_charged(const struct base *base, const char *tenant)
{
    if (base->is_stock)
        return false;
    LIST_EACH (sandbox, &base->core->sandboxes, struct sandbox, node) {
        if (sandbox->base == base && text_equal(sandbox->record.tenant, tenant))
            return false;
    }
    LIST_EACH (saved, &base->core->states, struct saved, node) {
        if (saved->base == base && text_equal(saved->tenant, tenant))
            return false;
    }
    return true;
}

void bases_yield_turn(const struct base *booted)
{
    struct list *bases = &booted->core->bases;
    struct list behind;

    list_init(&behind);
    LIST_EACH (base, bases, struct base, node) {
        if (base->state == BASE_MISSING && json_equal(base->tenants, booted->tenants)) {
            list_remove(&base->node);
            list_append(&behind, &base->node);
        }
    }
    LIST_EACH (base, &behind, struct base, node) {
        list_remove(&base->node);
        list_append(bases, &base->node);
    }
}
