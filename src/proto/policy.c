/*
 * Reads a policy. Each reader checks one element of the client's document and writes its normal
 * form into the policy's own. A null member counts as absent.
 */
#include "proto/policy.h"

#include <ctype.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/policy_element.h"
#include "proto/request_path.h"

#define HOST_MEMBERS "domain", "wildcard_domain", "ip", "cidr"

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

static void append_unless_present(json_t *array, json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (json_equal(json_array_get(array, i), value)) {
            json_decref(value);
            return;
        }
    }
    normal_append(array, value);
}

int selector_read_name(const struct element *element, bool is_wildcard, struct selector *selector,
                       json_t *normal, struct error *error)
{
    char pattern[HOST_SIZE];
    const char *text;

    if (element_text(element, &text, error) < 0)
        return -1;
    if (host_pattern_parse(text, pattern, error) < 0) {
        element_locate(element, error);
        return -1;
    }
    if (is_wildcard && pattern[0] != '*')
        return REFUSE(element, error, "\"%s\" must start with \"*.\"", pattern);
    if (!is_wildcard && pattern[0] == '*')
        return REFUSE(element, error, "\"%s\" is a wildcard, which only wildcard_domain takes",
                      pattern);
    selector->pattern = normal_put_text(normal, element->name, pattern);
    return 0;
}

static int read_range(const struct element *element, bool is_single, struct selector *selector,
                      json_t *normal, struct error *error)
{
    char formatted[CIDR_TEXT_SIZE];
    const char *text;

    if (element_text(element, &text, error) < 0)
        return -1;

    struct span trimmed = span_trim(span_of_text(text));
    AUTO_FREE char *range = xstrndup((const char *)trimmed.data, trimmed.length);
    if (!cidr_parse(range, &selector->range) || (is_single && strchr(range, '/')))
        return REFUSE(element, error, "\"%.64s\" is not %s", text,
                      is_single ? "an address such as 203.0.113.9 or 2001:db8::9"
                                : "a range such as 203.0.113.0/24 or 2001:db8::/32");
    if (is_single)
        address_format(&selector->range.first, formatted);
    else
        cidr_format(&selector->range, formatted);
    normal_put_text(normal, element->name, formatted);
    return 0;
}

int selector_read_host(const struct element *object, struct selector *selector, json_t *normal,
                       struct error *error)
{
    static const char *const names[] = {HOST_MEMBERS};
    struct element host = {0};
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (element_member(object, names[i]).value) {
            host = element_member(object, names[i]);
            count++;
        }
    }
    if (count != 1)
        return REFUSE(object, error, "needs exactly one of domain, wildcard_domain, ip and cidr");
    if (strstr(host.name, "domain"))
        return selector_read_name(&host, text_equal(host.name, "wildcard_domain"), selector, normal,
                                  error);
    return read_range(&host, text_equal(host.name, "ip"), selector, normal, error);
}

static int read_ports(const struct element *object, struct selector *selector, json_t *normal,
                      struct error *error)
{
    struct element list = element_member(object, "ports");
    struct element single = element_member(object, "port");

    if (!list.value && !single.value)
        return 0;
    if (list.value && single.value)
        return REFUSE(object, error, "cannot have both port and ports");
    if (list.value && element_check_array(&list, 1, POLICY_PORTS_MAX, error) < 0)
        return -1;

    json_t *ports = normal_put(normal, "ports", json_array());
    for (size_t i = 0; i < (list.value ? json_array_size(list.value) : 1); i++) {
        struct element item = list.value ? element_item(&list, i) : single;
        uint16_t port;

        if (element_port(&item, &port, error) < 0)
            return -1;
        append_unless_present(ports, json_integer(port));
    }
    selector->ports = ports;
    return 0;
}

int selector_read_methods(const struct element *list, struct selector *selector, json_t *normal,
                          struct error *error)
{
    if (element_check_array(list, 1, POLICY_METHODS_MAX, error) < 0)
        return -1;

    json_t *methods = normal_put(normal, list->name, json_array());
    for (size_t i = 0; i < json_array_size(list->value); i++) {
        struct element item = element_item(list, i);
        char method[POLICY_METHOD_MAX + 1];

        if (element_token(&item, toupper, method, POLICY_METHOD_MAX, error) < 0)
            return -1;
        if (strpbrk(method, "*|"))
            return REFUSE(&item, error, "must name one method, and takes no pattern");
        append_unless_present(methods, json_string(method));
    }
    selector->methods = methods;
    return 0;
}

int selector_read_path_prefix(const struct element *object, struct selector *selector,
                              json_t *normal, struct error *error)
{
    struct element element = element_member(object, "path_prefix");
    const char *prefix;

    if (!element.value)
        return 0;
    if (element_text(&element, &prefix, error) < 0)
        return -1;
    if (strlen(prefix) > POLICY_PATH_PREFIX_MAX)
        return REFUSE(&element, error, "is longer than %d bytes", POLICY_PATH_PREFIX_MAX);

    const char *problem = path_prefix_problem(prefix);
    if (problem)
        return REFUSE(&element, error, "%s", problem);
    selector->path_prefix = normal_put_text(normal, element.name, prefix);
    return 0;
}

static int read_selectors(const struct element *list, const char *const *members,
                          struct selectors *selectors, json_t *normal, struct error *error)
{
    if (element_check_array(list, 0, POLICY_SELECTORS_MAX, error) < 0)
        return -1;
    selectors->count = json_array_size(list->value);
    selectors->items = xzalloc(selectors->count * sizeof(*selectors->items));

    json_t *items = normal_put(normal, list->name, json_array());
    for (size_t i = 0; i < selectors->count; i++) {
        struct selector *selector = &selectors->items[i];
        struct element object = element_item(list, i);
        struct element methods = element_member(&object, "methods");
        json_t *item = normal_append(items, json_object());

        if (json_is_string(object.value))
            return REFUSE(&object, error,
                          "must be an object such as {\"domain\": \"example.com\"}");
        if (element_check_object(&object, members, error) < 0 ||
            selector_read_host(&object, selector, item, error) < 0 ||
            read_ports(&object, selector, item, error) < 0 ||
            (methods.value && selector_read_methods(&methods, selector, item, error) < 0) ||
            selector_read_path_prefix(&object, selector, item, error) < 0)
            return -1;
    }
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
    if (read_selectors(&allow, policy->allow_wins ? winning_members : members, &policy->allow,
                       normal, error) < 0)
        return -1;
    return read_selectors(&deny, members, &policy->deny, normal, error);
}

static int read_interception(const struct element *root, struct policy *policy, struct error *error)
{
    struct element setting = element_member(root, "tls_interception");
    struct element exemptions = element_member(root, "tls_interception_exemptions");

    policy->intercepts_tls = true;
    if (setting.value && read_switch(&setting, "on", "off", &policy->intercepts_tls, error) < 0)
        return -1;
    normal_put_text(policy->document, setting.name, policy->intercepts_tls ? "on" : "off");
    if (read_selectors(&exemptions, NAMES(HOST_MEMBERS, "ports", "port"), &policy->exemptions,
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
