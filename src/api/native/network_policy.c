#include "api/native/network_policy.h"

#include "api/common/call.h"
#include "api/common/fields.h"
#include "api/native/routes.h"
#include "base/crypto.h"
#include "base/memory.h"
#include "proto/policy.h"

#define ETAG_DIGITS 32

static int read_policy(json_t *body, const char *field, json_t **policy, struct error *error)
{
    json_t *document = field_get(body, field);

    if (!document)
        return 0;

    AUTO_POLICY struct policy *parsed = policy_parse(document, error);
    if (!parsed)
        return FAIL_FIELD(error, ERROR_MISFIT, field, "is not valid: %s", error->message);
    *policy = policy_to_json(parsed);
    return 0;
}

int network_policy_read(json_t *body, json_t **policy, struct error *error)
{
    return read_policy(body, "network_policy", policy, error);
}

int network_policy_read_change(json_t *body, json_t **policy, struct error *error)
{
    const char *field = "network_policy.policy";

    if (!field_get(body, "network_policy"))
        return 0;
    if (field_check_policy_change(body, "network_policy.mode", field, error) < 0)
        return -1;
    /* No template has a policy, so inheriting leaves none. */
    return read_policy(body, field, policy, error);
}

static int get_network_policy(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = call_sandbox(call, error);
    char digest[SHA256_HEX_SIZE];

    if (!sandbox)
        return -1;
    if (!sandbox->record.network_policy)
        return FAIL(error, ERROR_NOT_FOUND, "%s has no network policy, and so no network",
                    sandbox->record.id);

    AUTO_FREE char *text =
        json_dumps(sandbox->record.network_policy, JSON_COMPACT | JSON_SORT_KEYS);
    sha256_hex(digest, span_of_text(text));

    AUTO_FREE char *tag = xprintf("\"%.*s\"", ETAG_DIGITS, digest);
    http_reply_field(call->exchange, "ETag", tag);
    return call_reply(call, 200, json_incref(sandbox->record.network_policy));
}

const struct route network_policy_routes[] = {
    {"GET", "/v1/sandboxes/{sandbox_id}/network-policy", get_network_policy},
    {0},
};
