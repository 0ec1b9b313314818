#include "api/e2b/network.h"

#include "api/e2b/control.h"
#include "api/e2b/network_fields.h"
#include "api/e2b/secrets.h"
#include "base/memory.h"
#include "proto/policy.h"

static int name_to_id(struct core *core, const struct header_part *part, struct error *error)
{
    AUTO_SECRET struct secret_record secret = {0};
    json_t *name = json_object_get(part->value, "secret");

    if (!name)
        return 0;
    if (e2b_secret_get(core, part->tenant, json_string_value(name), &secret, error) == 0)
        return json_string_set(name, secret.id);
    /* A 404 would read as an unknown sandbox. */
    if (error->code == ERROR_NOT_FOUND)
        error->code = ERROR_INVALID;
    return -1;
}

/* A deleted secret keeps its name while a sandbox has it. */
static int id_to_name(struct core *core, const struct header_part *part, struct error *error)
{
    AUTO_SECRET struct secret_record secret = {0};
    json_t *id = json_object_get(part->value, "secret");

    if (!id)
        return 0;

    int found = store_get_secret(core->store, part->tenant, json_string_value(id), &secret, error);
    return found <= 0 ? found : json_string_set(id, secret.name);
}

static int read_policy(struct core *core, const char *tenant, json_t *body,
                       enum e2b_network_body kind, json_t **policy, struct error *error)
{
    AUTO_JSON json_t *draft = NULL;

    *policy = NULL;
    if (e2b_network_to_draft(body, kind, &draft, error) < 0)
        return -1;
    if (json_object_get(draft, "header_rules")) {
        if (header_parts_change(core, tenant, draft, name_to_id, error) < 0 ||
            secrets_seal_policy(core, tenant, draft, error) < 0)
            return -1;

        /* Sealing has made its texts longer. */
        AUTO_POLICY struct policy *within_limits = policy_parse(draft, error);
        if (!within_limits)
            return FAIL_WRAP(error, "`rules`");
    }
    *policy = TAKE(draft);
    return 0;
}

int e2b_network_read(struct core *core, const char *tenant, json_t *body, json_t **policy,
                     struct error *error)
{
    return read_policy(core, tenant, body, E2B_NETWORK_OF_CREATE, policy, error);
}

int e2b_network_describe(const struct sandbox *sandbox, json_t *detail, struct error *error)
{
    AUTO_JSON json_t *draft = json_deep_copy(sandbox->record.network_policy);

    if (header_parts_change(sandbox->core, sandbox->record.tenant, draft, id_to_name, error) < 0)
        return -1;
    e2b_network_from_draft(draft, detail);
    return 0;
}

static int update_network(struct call *call, struct error *error)
{
    struct sandbox *sandbox = e2b_sandbox(call, error);
    struct operation_record operation;
    AUTO_JSON json_t *policy = NULL;

    if (!sandbox || read_policy(call->core, call->tenant, call->body, E2B_NETWORK_OF_UPDATE,
                                &policy, error) < 0)
        return -1;

    struct sandbox_changes changes = {.sets_network_policy = true, .network_policy = policy};
    if (sandbox_update(sandbox, &changes, NULL, &operation, error) < 0)
        return -1;
    return e2b_await(call, &operation, e2b_reply_done, error);
}

const struct route e2b_network_routes[] = {
    {"PUT", "/sandboxes/{sandbox_id}/network", update_network, BODY_JSON_SECRET},
    {0},
};
