/* Snapshots: listing and deleting them, for one sandbox or for the whole tenant. */
#include <inttypes.h>

#include "api/common/fields.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/blueprint.h"
#include "core/sandbox.h"
#include "core/snapshot.h"

static json_t *snapshot_to_json(const struct snapshot *snapshot)
{
    const struct snapshot_record *record = &snapshot->record;

    // clang-format off
    return json_pack("{ss ss ss ss ss? ss sI so ss ss sn so}",
                     "id", record->id,
                     "sandbox_id", record->sandbox_id,
                     "snapshot_type", "full",
                     "state", "ready",
                     "label", record->name,
                     "retention_tier", snapshot_tier_name(record->tier),
                     "size_bytes", (json_int_t)snapshot->saved->size,
                     "resources", json_shape(blueprint_read(record->blueprint).shape),
                     "template", record->template_name,
                     "template_digest", record->template_digest,
                     "failure_reason",
                     "created_at", json_time(record->created_ms));
    // clang-format on
}

/* `sandbox` is NULL for all of the tenant's. */
static bool is_in_scope(const struct call *call, const struct sandbox *sandbox,
                        const struct snapshot_record *record)
{
    return text_equal(record->tenant, call->tenant) &&
           (!sandbox || text_equal(record->sandbox_id, sandbox->record.id));
}

static int reply_with_page(struct call *call, const struct sandbox *sandbox, struct error *error)
{
    const struct list *all = &call->core->snapshots;
    AUTO_FREE char *position = NULL;
    int64_t before;
    struct page page;

    if (page_read(call, &page, error) < 0 || page_ordinal(&page, &before, error) < 0)
        return -1;

    json_t *data = json_array();
    for (struct list *node = all->previous; node != all && !position; node = node->previous) {
        const struct snapshot *snapshot = CONTAINER_OF(node, struct snapshot, node);

        if (snapshot->record.ordinal >= before || !is_in_scope(call, sandbox, &snapshot->record))
            continue;
        if (json_array_size(data) == (size_t)page.limit) {
            position = xprintf("%" PRId64, before);
        } else {
            json_array_append_new(data, snapshot_to_json(snapshot));
            before = snapshot->record.ordinal;
        }
    }
    return page_reply(call, data, position);
}

static int list_all(struct call *call, struct error *error)
{
    return reply_with_page(call, NULL, error);
}

static int list_of_sandbox(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = call_sandbox(call, error);

    return sandbox ? reply_with_page(call, sandbox, error) : -1;
}

static struct snapshot *call_snapshot(struct call *call, struct error *error)
{
    const char *id = call_id(call, "snapshot_id", SNAPSHOT_ID_PREFIX, error);

    if (!id)
        return NULL;
    if (!strstr(call->route->path, "{sandbox_id}"))
        return snapshot_find(call->core, call->tenant, id, error);

    const struct sandbox *sandbox = call_sandbox(call, error);
    return sandbox ? snapshot_of_sandbox(call->core, sandbox->record.id, id, error) : NULL;
}

static int get_snapshot(struct call *call, struct error *error)
{
    const struct snapshot *snapshot = call_snapshot(call, error);

    return snapshot ? call_reply(call, 200, snapshot_to_json(snapshot)) : -1;
}

static int delete_snapshot(struct call *call, struct error *error)
{
    struct snapshot *snapshot = call_snapshot(call, error);

    if (!snapshot)
        return -1;

    AUTO_FREE char *sandbox_id = xstrdup(snapshot->record.sandbox_id);
    AUTO_JSON json_t *details = json_pack("{ss}", "target", snapshot->record.id);
    if (snapshot_delete(call->core, snapshot, error) < 0)
        return -1;
    call_audit(call, "snapshot.delete", sandbox_id, TAKE(details));
    return call_reply(call, 204, NULL);
}

const struct route snapshot_routes[] = {
    {"GET", "/v1/snapshots", list_all},
    {"GET", "/v1/snapshots/{snapshot_id}", get_snapshot},
    {"DELETE", "/v1/snapshots/{snapshot_id}", delete_snapshot},
    {"GET", "/v1/sandboxes/{sandbox_id}/snapshots", list_of_sandbox},
    {"GET", "/v1/sandboxes/{sandbox_id}/snapshots/{snapshot_id}", get_snapshot},
    {"DELETE", "/v1/sandboxes/{sandbox_id}/snapshots/{snapshot_id}", delete_snapshot},
    {0},
};
