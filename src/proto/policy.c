/*
 * Reads a policy. Each reader checks one element of the client's document and writes its normal
 * form into the policy's own. A null member counts as absent.
 */
#include "proto/policy.h"

#include "base/memory.h"
#include "proto/policy_headers.h"
#include "proto/policy_selector.h"

static bool is_word(const json_t *value, const char *word)
{
    struct span text = span_trim(span_of(json_string_value(value), json_string_length(value)));

    return json_is_string(value) && span_equal_in_any_case(text, word);
}

static int read_switch(const struct element *element, const char *yes, const char *no, bool *value,
                       struct error *error)
{
    *value = is_word(element->value, yes);
    if (!*value && !is_word(element->value, no))
        return REFUSE(element, error, "must be \"%s\" or \"%s\"", yes, no);
    return 0;
}

static int read_egress(const struct element *root, struct policy *policy, struct error *error)
{
    const char *const *members = NAMES(HOST_MEMBERS, "ports", "methods", "path_prefix");
    /* An allow that wins decides before any request is seen. */
    const char *const *winning_members = NAMES(HOST_MEMBERS, "ports");
    struct element egress = element_member(root, "egress");
    struct element action = element_member(&egress, "default_action");
    struct element allow = element_member(&egress, "allow");
    struct element deny = element_member(&egress, "deny");
    struct element precedence = element_member(&egress, "precedence");
    json_t *normal = normal_put(policy->document, egress.name, json_object());

    if (element_check_object(&egress, NAMES("default_action", "allow", "deny", "precedence"),
                             error) < 0 ||
        read_switch(&action, "allow", "deny", &policy->allows_by_default, error) < 0 ||
        (precedence.value &&
         read_switch(&precedence, "allow", "deny", &policy->allow_wins, error) < 0))
        return -1;
    normal_put_text(normal, action.name, policy->allows_by_default ? "allow" : "deny");
    if (policy->allow_wins)
        normal_put_text(normal, precedence.name, "allow");
    if (selectors_read(&allow, policy->allow_wins ? winning_members : members, &policy->allow,
                       normal, error) < 0)
        return -1;
    return selectors_read(&deny, members, &policy->deny, normal, error);
}

static int read_interception(const struct element *root, struct policy *policy, struct error *error)
{
    struct element setting = element_member(root, "tls_interception");
    struct element exemptions = element_member(root, "tls_interception_exemptions");

    policy->intercepts_tls = true;
    if (setting.value && read_switch(&setting, "on", "off", &policy->intercepts_tls, error) < 0)
        return -1;
    normal_put_text(policy->document, setting.name, policy->intercepts_tls ? "on" : "off");
    if (selectors_read(&exemptions, NAMES(HOST_MEMBERS, "ports", "port"), &policy->exemptions,
                       policy->document, error) < 0)
        return -1;
    if (policy->exemptions.count == 0)
        json_object_del(policy->document, exemptions.name);
    return 0;
}

static int read_version(const struct element *root, struct policy *policy, struct error *error)
{
    struct element version = element_member(root, "version");
    json_t *known = normal_put(policy->document, version.name, json_string("v1"));

    if (!json_is_object(root->value))
        return REFUSE(root, error, "a policy must be a JSON object");
    if (version.value && !json_equal(version.value, known))
        return REFUSE(&version, error, "must be \"v1\"");
    return 0;
}

struct policy *policy_parse(const json_t *document, struct error *error)
{
    /* Nothing changes it, but jansson cannot iterate over a const object. */
    struct element root = {(json_t *)document};
    AUTO_POLICY struct policy *policy = NEW(struct policy);

    policy->document = json_object();
    if (read_version(&root, policy, error) < 0 || read_egress(&root, policy, error) < 0 ||
        read_interception(&root, policy, error) < 0 ||
        policy_read_headers(&root, policy, error) < 0)
        return NULL;
    return TAKE(policy);
}

struct policy *policy_parse_ceiling(const json_t *document, struct error *error)
{
    struct element root = {(json_t *)document};
    const char *const *members =
        NAMES("version", "egress", "tls_interception", "tls_interception_exemptions");

    return element_check_object(&root, members, error) < 0 ? NULL : policy_parse(document, error);
}

struct policy *policy_parse_under(const json_t *document, const json_t *ceiling,
                                  struct error *error)
{
    AUTO_POLICY struct policy *policy = policy_parse(document, error);

    if (policy && ceiling && !(policy->ceiling = policy_parse_ceiling(ceiling, error))) {
        error_wrap(error, "the ceiling");
        return NULL;
    }
    return TAKE(policy);
}

json_t *policy_to_json(const struct policy *policy)
{
    return json_deep_copy(policy->document);
}

static void free_without_ceiling(struct policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->credential_rule_count; i++)
        free(policy->credential_rules[i].bindings);
    free(policy->credential_rules);
    for (size_t i = 0; i < policy->header_rule_count; i++)
        free(policy->header_rules[i].bindings);
    free(policy->header_rules);
    free(policy->allow.items);
    free(policy->deny.items);
    free(policy->exemptions.items);
    json_decref(policy->document);
    free(policy);
}

void policy_free(struct policy *policy)
{
    free_without_ceiling(policy ? policy->ceiling : NULL);
    free_without_ceiling(policy);
}

const char *policy_allowed_name(const struct policy *policy, size_t index)
{
    for (size_t i = 0; policy && i < policy->allow.count; i++) {
        const char *pattern = policy->allow.items[i].pattern;

        if (pattern && pattern[0] != '*' && index-- == 0)
            return pattern;
    }
    return NULL;
}
