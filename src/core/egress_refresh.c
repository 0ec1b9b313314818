/* Waiting for all of a tenant's gateways at once. */
#include "base/memory.h"
#include "base/text.h"
#include "core/sandbox.h"

struct part {
    struct list node;
    struct egress_waiter waiter;
    struct egress_refresh *refresh;
};

static void part_free(struct part *part)
{
    list_remove(&part->node);
    list_remove(&part->waiter.node);
    free(part);
}

/* A gateway that has failed holds no secret at all, which is as good. */
static void on_part_done(struct egress_waiter *waiter, UNUSED const struct error *error)
{
    struct part *part = CONTAINER_OF(waiter, struct part, waiter);
    struct egress_refresh *refresh = part->refresh;

    part_free(part);
    if (list_is_empty(&refresh->parts))
        refresh->on_done(refresh);
}

static void refresh_among(struct list *sandboxes, const char *tenant,
                          struct egress_refresh *refresh)
{
    LIST_EACH (sandbox, sandboxes, struct sandbox, node) {
        if (!sandbox->egress || !text_equal(sandbox->record.tenant, tenant))
            continue;

        struct part *part = NEW(struct part);
        part->refresh = refresh;
        part->waiter.on_done = on_part_done;
        list_append(&refresh->parts, &part->node);
        egress_update(sandbox, &part->waiter);
    }
}

bool egress_refresh_tenant(struct core *core, const char *tenant, struct egress_refresh *refresh)
{
    list_init(&refresh->parts);
    refresh_among(&core->sandboxes, tenant, refresh);
    refresh_among(&core->builders, tenant, refresh);
    return !list_is_empty(&refresh->parts);
}

void egress_refresh_cancel(struct egress_refresh *refresh)
{
    LIST_EACH (part, &refresh->parts, struct part, node)
        part_free(part);
}
