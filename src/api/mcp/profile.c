#include "api/mcp/profile.h"

#include "api/common/fields.h"
#include "api/common/shape_fields.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/template.h"
#include "proto/policy.h"

#define DEFAULT_IDLE_TIMEOUT_MS SECONDS_IN_MS(60 * 60)
#define DEFAULT_MAX_SANDBOXES 16
#define MAX_SANDBOXES_MAX 1000
#define DESCRIBED_RULES_MAX 40

static int read_limits(json_t *document, struct profile *profile, struct error *error)
{
    int64_t idle_ms = DEFAULT_IDLE_TIMEOUT_MS;
    int64_t count = DEFAULT_MAX_SANDBOXES;

    if (field_duration(document, "idle_timeout", &idle_ms, error) < 0 ||
        field_integer(document, "max_sandboxes", 1, MAX_SANDBOXES_MAX, &count, error) < 0)
        return -1;
    profile->idle_timeout_s = (uint32_t)LESSER((idle_ms - 1) / 1000 + 1, UINT32_MAX);
    profile->max_sandboxes = (uint32_t)count;
    return 0;
}

int profile_read(json_t *document, struct profile *profile, struct error *error)
{
    json_t *policy = field_get(document, "network_policy");

    *profile = (struct profile){.template_reference = TEMPLATE_BASE};
    if (field_text(document, "template", 0, SIZE_MAX, &profile->template_reference, error) < 0 ||
        shape_read(document, &profile->shape, error) < 0 ||
        field_env(document, "env", ENV_NAMES_ANY, &profile->env, error) < 0 ||
        field_env(document, "secrets", ENV_NAMES_SHELL, &profile->secrets, error) < 0 ||
        read_limits(document, profile, error) < 0)
        return -1;
    if (!template_reference_is_valid(profile->template_reference))
        return FAIL(error, ERROR_INVALID, "\"%s\" is no name of a template",
                    profile->template_reference);
    if (!policy)
        return 0;

    AUTO_POLICY struct policy *parsed = policy_parse(policy, error);
    if (!parsed)
        return FAIL_WRAP(error, "the network policy");
    profile->network_policy = policy_to_json(parsed);
    return 0;
}

void profile_release(struct profile *profile)
{
    json_decref(TAKE(profile->network_policy));
}

char *profile_identity(const struct profile *profile)
{
    AUTO_JSON json_t *parts = json_pack("[s O? O? O?]", profile->template_reference, profile->env,
                                        profile->secrets, profile->network_policy);
    char *text = json_dumps(parts, JSON_COMPACT | JSON_SORT_KEYS);

    CHECK(text);
    return text;
}

/* Of a policy only the hosts are shown, since its header rules may hold credentials. */
static void describe_network(json_t *policy, struct buffer *to)
{
    const char *otherwise = json_string_value(field_get(policy, "egress.default_action"));
    json_t *rules = field_get(policy, "egress.allow");
    size_t count = json_array_size(rules);

    if (otherwise && text_equal(otherwise, "allow")) {
        buffer_printf(to, " It can reach the internet.");
        return;
    }
    buffer_printf(to, count ? " On the network it can reach only" : " It has no network");
    for (size_t i = 0; i < LESSER(count, DESCRIBED_RULES_MAX); i++) {
        json_t *rule = json_array_get(rules, i);
        json_t *host = field_get(rule, "domain") ?: field_get(rule, "wildcard_domain");
        json_t *address = field_get(rule, "ip") ?: field_get(rule, "cidr");

        buffer_printf(to, "%s %s", i ? "," : "", json_string_value(host ?: address) ?: "?");
    }
    buffer_printf(to, count > DESCRIBED_RULES_MAX ? " and others." : ".");
}

static void describe_secrets(json_t *secrets, struct buffer *to)
{
    const char *variable;
    json_t *name;

    if (json_object_size(secrets) == 0)
        return;
    buffer_printf(to, " These variables stand for credentials, and become the real ones on the way "
                      "out, in a header or as the password of a URL:");
    json_object_foreach (secrets, variable, name)
        buffer_printf(to, " $%s", variable);
    buffer_printf(to, ".");
}

void profile_describe(const struct profile *profile, struct buffer *to)
{
    uint32_t seconds = profile->idle_timeout_s;

    buffer_printf(to, " Its template is %s.", profile->template_reference);
    describe_network(profile->network_policy, to);
    describe_secrets(profile->secrets, to);
    buffer_printf(to,
                  " The operator has fixed this, and no tool changes it. You may have %u sandboxes "
                  "at once. Each is deleted when no tool has used it for %u %s.",
                  profile->max_sandboxes, seconds % 60 ? seconds : seconds / 60,
                  seconds % 60 ? "s" : "min");
}
