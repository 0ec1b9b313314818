#include "api/e2b/describe.h"

#include "api/e2b/control.h"
#include "api/e2b/guest.h"
#include "api/e2b/network.h"
#include "api/e2b/sandbox_fields.h"
#include "base/clock.h"
#include "base/memory.h"
#include "core/terms.h"

/* By where it is heading, so that a call and the next one agree. */
enum e2b_state e2b_state_of(const struct sandbox *sandbox)
{
    switch (sandbox_destination(sandbox)) {
    case SANDBOX_RUNNING:
        return E2B_RUNNING;
    case SANDBOX_PAUSED:
    case SANDBOX_SUSPENDED:
    case SANDBOX_STOPPED:
        return E2B_PAUSED;
    default:
        return E2B_GONE;
    }
}

static json_t *identify(const struct sandbox *sandbox)
{
    const char *template = sandbox->record.template_name;
    char id[E2B_ID_SIZE];

    e2b_id_of(sandbox->record.id, id);
    return json_pack("{ss ss ss ss ss}", "sandboxID", id, "templateID", template, "alias", template,
                     "clientID", "airlock", "envdVersion", ENVD_VERSION);
}

json_t *e2b_describe_access(const struct call *call, const struct sandbox *sandbox)
{
    json_t *access = identify(sandbox);
    AUTO_FREE char *domain = call_domain(call);
    char access_token[TOKEN_SIZE];
    char traffic_token[TOKEN_SIZE];

    envd_token(call->api, sandbox->record.id, access_token);
    e2b_traffic_token(call->api, sandbox->record.id, traffic_token);
    json_object_update_new(access,
                           json_pack("{ss ss ss}", "envdAccessToken", access_token,
                                     "trafficAccessToken", traffic_token, "domain", domain));
    return access;
}

static json_t *list_entry_of(const struct sandbox *sandbox, const struct terms_record *terms)
{
    const struct sandbox_record *record = &sandbox->record;
    bool is_paused = e2b_state_of(sandbox) == E2B_PAUSED;
    /* `endAt` is required even of a sandbox that has no timeout. */
    int64_t never_ms = record->created_ms + SECONDS_IN_MS(E2B_CENTURY);
    json_t *listed = identify(sandbox);

    // clang-format off
    json_object_update_new(listed, json_pack("{ss so so si si si so s[] so so}",
        "state", is_paused ? "paused" : "running",
        "startedAt", json_time(record->created_ms),
        "endAt", json_time(terms->ends_ms ? terms->ends_ms : never_ms),
        "cpuCount", (int)record->shape.vcpu,
        "memoryMB", (int)record->shape.memory_mib,
        "diskSizeMB", (int)record->shape.disk_mib,
        "metadata", e2b_strings(record->metadata),
        "volumeMounts",
        E2B_RETENTION, json_amount((uint64_t)terms->retention_ms / 1000),
        "expiresAt", json_time(is_paused && terms->state != SANDBOX_RUNNING ? terms->due_ms : 0)));
    // clang-format on
    return listed;
}

json_t *e2b_describe_listed(const struct sandbox *sandbox, struct error *error)
{
    struct terms_record terms;

    return terms_get(sandbox, &terms, error) < 0 ? NULL : list_entry_of(sandbox, &terms);
}

json_t *e2b_describe_fully(const struct call *call, const struct sandbox *sandbox,
                           struct error *error)
{
    struct terms_record terms;

    if (terms_get(sandbox, &terms, error) < 0)
        return NULL;

    AUTO_JSON json_t *detail = list_entry_of(sandbox, &terms);
    json_object_update_new(detail, e2b_describe_access(call, sandbox));
    json_object_set_new(detail, "lifecycle",
                        json_pack("{ss sb}", "onTimeout",
                                  terms.ending == ENDING_DELETE ? "kill" : "pause", "autoResume",
                                  terms.wakes_on_access));
    if (sandbox_state(sandbox) == SANDBOX_SUSPENDED || sandbox_state(sandbox) == SANDBOX_STOPPED)
        json_object_set_new(
            detail, "pauseMode",
            json_string(sandbox->record.state == SANDBOX_STOPPED ? "filesystem" : "full"));
    if (e2b_network_describe(sandbox, detail, error) < 0)
        return NULL;
    json_object_update_new(json_object_get(detail, "network"),
                           json_pack("{sb ss*}", "allowPublicTraffic", terms.has_public_ports,
                                     "maskRequestHost",
                                     *terms.masked_host ? terms.masked_host : NULL));
    return TAKE(detail);
}

json_t *e2b_variables(const struct sandbox *sandbox)
{
    char id[E2B_ID_SIZE];

    e2b_id_of(sandbox->record.id, id);
    return json_pack("{ss ss ss}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID", id, "E2B_TEMPLATE_ID",
                     sandbox->record.template_name);
}
