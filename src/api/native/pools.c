/* Warm pools: how full they are. For admins, since they serve every tenant. */
#include "api/native/page.h"
#include "api/native/routes.h"
#include "core/base.h"
#include "core/pool.h"
#include "core/release.h"

static const char *state_of(struct pool_status status)
{
    if (!status.base)
        return "no_release";
    if (status.base->state != BASE_READY)
        return "preparing";
    return status.ready < status.size ? "filling" : "full";
}

static json_t *pool_to_json(const struct pool_config *config, struct pool_status status)
{
    const struct base *base = status.base;

    // clang-format off
    return json_pack("{ss? ss so so ss sI sI}",
                     "tenant", config->tenant,
                     "template", config->template_name,
                     "template_digest",
                         base ? json_sprintf("sha256:%s", base->release->digest) : json_null(),
                     "resources", json_shape(base ? base->shape : config->shape),
                     "state", state_of(status),
                     "size", (json_int_t)status.size,
                     "ready", (json_int_t)status.ready);
    // clang-format on
}

static int list_pools(struct call *call, UNUSED struct error *error)
{
    const struct core_config *config = &call->core->config;
    json_t *data = json_array();

    for (size_t i = 0; i < config->pool_count; i++) {
        struct pool_status status = pool_status(call->core, i);

        if (status.size > 0)
            json_array_append_new(data, pool_to_json(&config->pools[i], status));
    }
    return page_reply(call, data, NULL);
}

const struct route pool_routes[] = {
    {"GET", "/v1/pools", list_pools, BODY_UNREAD, ACCESS_ADMIN},
    {0},
};
