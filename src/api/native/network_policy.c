#include "api/native/network_policy.h"

#include "api/common/call.h"
#include "api/common/fields.h"
#include "api/native/routes.h"
#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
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

static char *tag_of(const json_t *policy)
{
    AUTO_FREE char *text = json_dumps(policy, JSON_COMPACT | JSON_SORT_KEYS);
    char digest[SHA256_HEX_SIZE];

    sha256_hex(digest, span_of_text(text));
    return xprintf("\"%.*s\"", ETAG_DIGITS, digest);
}

/* Weak tags count too, since a proxy that compresses makes ours weak. */
static bool names_policy(const char *tags, const json_t *policy)
{
    AUTO_FREE char *tag = policy ? tag_of(policy) : NULL;

    return tag && (text_equal(tags, "*") || strstr(tags, tag));
}

int network_policy_check_conditions(const struct call *call, const json_t *policy,
                                    struct error *error)
{
    const char *wanted = call_header(call, "If-Match");
    const char *unwanted = call_header(call, "If-None-Match");

    if ((!wanted || names_policy(wanted, policy)) && !(unwanted && names_policy(unwanted, policy)))
        return 0;
    error_set(error, ERROR_PRECONDITION, "someone has changed the policy meanwhile; read it again");
    error_add_detail(error, "reason", "policy_changed");
    return -1;
}

static int get_network_policy(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = call_sandbox(call, error);

    if (!sandbox)
        return -1;
    if (!sandbox->record.network_policy)
        return FAIL(error, ERROR_NOT_FOUND, "%s has no network policy, and so no network",
                    sandbox->record.id);

    AUTO_FREE char *tag = tag_of(sandbox->record.network_policy);
    http_reply_field(call->exchange, "ETag", tag);
    return call_reply(call, 200, json_incref(sandbox->record.network_policy));
}

const struct route network_policy_routes[] = {
    {"GET", "/v1/sandboxes/{sandbox_id}/network-policy", get_network_policy},
    {0},
};
