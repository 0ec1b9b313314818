/*
 * Reads a policy. Each reader checks one element of the client's document and writes its normal
 * form into the policy's own. A null member counts as absent.
 */
#include "proto/policy.h"

#include <ctype.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/policy_rules.h"
#include "proto/request_path.h"

#define HTTPS_PORT 443
#define TOKEN_PUNCTUATION "!#$%&'*+-.^_`|~"
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define HOST_MEMBERS "domain", "wildcard_domain", "ip", "cidr"

/* An element of the document, with the way to it for error messages. */
struct element {
    json_t *value; /* NULL if it is absent */
    const struct element *parent;
    const char *name; /* or NULL in an array */
    size_t index;
};

static const char *const *const reserved_headers =
    NAMES("connection", "content-length", "host", "http2-settings", "keep-alive",
          "proxy-authenticate", "proxy-authorization", "proxy-connection", "space-credential", "te",
          "trailer", "transfer-encoding", "upgrade");

static struct element member_of(const struct element *object, const char *name)
{
    json_t *value = json_object_get(object->value, name);

    return (struct element){json_is_null(value) ? NULL : value, object, name};
}

static struct element item_of(const struct element *array, size_t index)
{
    return (struct element){json_array_get(array->value, index), array, NULL, index};
}

/* Puts the element's place before the message. */
static void locate(const struct element *element, struct error *error)
{
    char place[ERROR_MESSAGE_MAX] = "";

    for (; element->parent; element = element->parent) {
        AUTO_FREE char *inner = xstrdup(place);

        if (element->name)
            text_format(place, sizeof(place), "%s%s%s", element->parent->parent ? "." : "",
                        element->name, inner);
        else
            text_format(place, sizeof(place), "[%zu]%s", element->index, inner);
    }
    if (*place)
        error_wrap(error, "%s", place);
}

#define REFUSE(element, error, ...)                                                                \
    (error_set(error, ERROR_INVALID, __VA_ARGS__), locate(element, error), -1)

static bool is_among(const char *text, const char *const *names)
{
    while (*names && !text_equal(text, *names))
        names++;
    return *names;
}

static int check_object(const struct element *object, const char *const *names, struct error *error)
{
    AUTO_BUFFER struct buffer known = {0};
    const char *name;
    json_t *value;

    if (!json_is_object(object->value))
        return REFUSE(object, error, object->value ? "must be an object" : "is required");
    json_object_foreach (object->value, name, value) {
        if (is_among(name, names))
            continue;
        for (; *names; names++)
            buffer_printf(&known, "%s%s", known.length ? ", " : "", *names);
        return REFUSE(object, error, "\"%.64s\" is not one of its members (%s)", name,
                      buffer_text(&known));
    }
    return 0;
}

static int check_array(const struct element *array, size_t min, size_t max, struct error *error)
{
    size_t count = json_array_size(array->value);

    if (!array->value)
        return min ? REFUSE(array, error, "is required") : 0;
    if (!json_is_array(array->value))
        return REFUSE(array, error, "must be an array");
    if (count < min)
        return REFUSE(array, error, "cannot be empty");
    return count > max ? REFUSE(array, error, "has %zu entries; the limit is %zu", count, max) : 0;
}

static int read_text(const struct element *element, const char **text, struct error *error)
{
    *text = json_string_value(element->value);
    if (!*text)
        return REFUSE(element, error, element->value ? "must be a string" : "is required");
    if (strlen(*text) != json_string_length(element->value))
        return REFUSE(element, error, "cannot hold a NUL");
    return 0;
}

static bool is_word(const json_t *value, const char *word)
{
    struct span text = span_trim(span_of(json_string_value(value), json_string_length(value)));

    return json_is_string(value) && text.length == strlen(word) &&
           strncasecmp((const char *)text.data, word, text.length) == 0;
}

static int read_switch(const struct element *element, const char *yes, const char *no, bool *value,
                       struct error *error)
{
    *value = is_word(element->value, yes);
    if (!*value && !is_word(element->value, no))
        return REFUSE(element, error, "must be \"%s\" or \"%s\"", yes, no);
    return 0;
}

static int read_port(const struct element *element, uint16_t *port, struct error *error)
{
    double number = json_number_value(element->value);

    if (number < 1 || number > UINT16_MAX || number != (uint16_t)number)
        return REFUSE(element, error, "must be a whole number from 1 to %d", UINT16_MAX);
    *port = (uint16_t)number;
    return 0;
}

/* An HTTP token, in the case that `convert` gives it. `token` has room for `max` bytes and a NUL.
 */
static int read_token(const struct element *element, int (*convert)(int), char *token, size_t max,
                      struct error *error)
{
    const char *text;

    if (read_text(element, &text, error) < 0)
        return -1;
    if (!*text || !text_copy(token, max + 1, text))
        return REFUSE(element, error, "must be 1 to %zu bytes long", max);
    for (char *at = token; *at; at++) {
        if (!isalnum((uint8_t)*at) && !strchr(TOKEN_PUNCTUATION, *at))
            return REFUSE(element, error, "\"%s\" has a character that HTTP does not allow there",
                          text);
        *at = (char)convert((uint8_t)*at);
    }
    return 0;
}

/* These return what they added, which `object` owns. */
static json_t *put(json_t *object, const char *name, json_t *value)
{
    CHECK(json_object_set_new(object, name, value) == 0);
    return value;
}

static const char *put_text(json_t *object, const char *name, const char *text)
{
    return json_string_value(put(object, name, json_string(text)));
}

static json_t *append(json_t *array, json_t *value)
{
    CHECK(json_array_append_new(array, value) == 0);
    return value;
}

static void append_unless_present(json_t *array, json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (json_equal(json_array_get(array, i), value)) {
            json_decref(value);
            return;
        }
    }
    append(array, value);
}

static int read_name(const struct element *element, bool is_wildcard, struct selector *selector,
                     json_t *normal, struct error *error)
{
    char pattern[HOST_SIZE];
    const char *text;

    if (read_text(element, &text, error) < 0)
        return -1;
    if (host_pattern_parse(text, pattern, error) < 0) {
        locate(element, error);
        return -1;
    }
    if (is_wildcard && pattern[0] != '*')
        return REFUSE(element, error, "\"%s\" must start with \"*.\"", pattern);
    if (!is_wildcard && pattern[0] == '*')
        return REFUSE(element, error, "\"%s\" is a wildcard, which only wildcard_domain takes",
                      pattern);
    selector->pattern = put_text(normal, element->name, pattern);
    return 0;
}

static int read_range(const struct element *element, bool is_single, struct selector *selector,
                      json_t *normal, struct error *error)
{
    char formatted[CIDR_TEXT_SIZE];
    const char *text;

    if (read_text(element, &text, error) < 0)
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
    put_text(normal, element->name, formatted);
    return 0;
}

static int read_host(const struct element *object, struct selector *selector, json_t *normal,
                     struct error *error)
{
    static const char *const names[] = {HOST_MEMBERS};
    struct element host = {0};
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (member_of(object, names[i]).value) {
            host = member_of(object, names[i]);
            count++;
        }
    }
    if (count != 1)
        return REFUSE(object, error, "needs exactly one of domain, wildcard_domain, ip and cidr");
    if (strstr(host.name, "domain"))
        return read_name(&host, text_equal(host.name, "wildcard_domain"), selector, normal, error);
    return read_range(&host, text_equal(host.name, "ip"), selector, normal, error);
}

static int read_ports(const struct element *object, struct selector *selector, json_t *normal,
                      struct error *error)
{
    struct element list = member_of(object, "ports");
    struct element single = member_of(object, "port");

    if (!list.value && !single.value)
        return 0;
    if (list.value && single.value)
        return REFUSE(object, error, "cannot have both port and ports");
    if (list.value && check_array(&list, 1, POLICY_PORTS_MAX, error) < 0)
        return -1;

    json_t *ports = put(normal, "ports", json_array());
    for (size_t i = 0; i < (list.value ? json_array_size(list.value) : 1); i++) {
        struct element item = list.value ? item_of(&list, i) : single;
        uint16_t port;

        if (read_port(&item, &port, error) < 0)
            return -1;
        append_unless_present(ports, json_integer(port));
    }
    selector->ports = ports;
    return 0;
}

static int read_methods(const struct element *list, struct selector *selector, json_t *normal,
                        struct error *error)
{
    if (check_array(list, 1, POLICY_METHODS_MAX, error) < 0)
        return -1;

    json_t *methods = put(normal, list->name, json_array());
    for (size_t i = 0; i < json_array_size(list->value); i++) {
        struct element item = item_of(list, i);
        char method[POLICY_METHOD_MAX + 1];

        if (read_token(&item, toupper, method, POLICY_METHOD_MAX, error) < 0)
            return -1;
        if (strpbrk(method, "*|"))
            return REFUSE(&item, error, "must name one method, and takes no pattern");
        append_unless_present(methods, json_string(method));
    }
    selector->methods = methods;
    return 0;
}

static int read_path_prefix(const struct element *object, struct selector *selector, json_t *normal,
                            struct error *error)
{
    struct element element = member_of(object, "path_prefix");
    const char *prefix;

    if (!element.value)
        return 0;
    if (read_text(&element, &prefix, error) < 0)
        return -1;
    if (strlen(prefix) > POLICY_PATH_PREFIX_MAX)
        return REFUSE(&element, error, "is longer than %d bytes", POLICY_PATH_PREFIX_MAX);

    const char *problem = path_prefix_problem(prefix);
    if (problem)
        return REFUSE(&element, error, "%s", problem);
    selector->path_prefix = put_text(normal, element.name, prefix);
    return 0;
}

static int read_selectors(const struct element *list, const char *const *members,
                          struct selectors *selectors, json_t *normal, struct error *error)
{
    if (check_array(list, 0, POLICY_SELECTORS_MAX, error) < 0)
        return -1;
    selectors->count = json_array_size(list->value);
    selectors->items = xzalloc(selectors->count * sizeof(*selectors->items));

    json_t *items = put(normal, list->name, json_array());
    for (size_t i = 0; i < selectors->count; i++) {
        struct selector *selector = &selectors->items[i];
        struct element object = item_of(list, i);
        struct element methods = member_of(&object, "methods");
        json_t *item = append(items, json_object());

        if (json_is_string(object.value))
            return REFUSE(&object, error,
                          "must be an object such as {\"domain\": \"example.com\"}");
        if (check_object(&object, members, error) < 0 ||
            read_host(&object, selector, item, error) < 0 ||
            read_ports(&object, selector, item, error) < 0 ||
            (methods.value && read_methods(&methods, selector, item, error) < 0) ||
            read_path_prefix(&object, selector, item, error) < 0)
            return -1;
    }
    return 0;
}

static int read_egress(const struct element *root, struct policy *policy, struct error *error)
{
    const char *const *members = NAMES(HOST_MEMBERS, "ports", "methods", "path_prefix");
    struct element egress = member_of(root, "egress");
    struct element action = member_of(&egress, "default_action");
    struct element allow = member_of(&egress, "allow");
    struct element deny = member_of(&egress, "deny");
    json_t *normal = put(policy->document, egress.name, json_object());

    if (check_object(&egress, NAMES("default_action", "allow", "deny"), error) < 0 ||
        read_switch(&action, "allow", "deny", &policy->allows_by_default, error) < 0)
        return -1;
    put_text(normal, action.name, policy->allows_by_default ? "allow" : "deny");
    if (read_selectors(&allow, members, &policy->allow, normal, error) < 0)
        return -1;
    return read_selectors(&deny, members, &policy->deny, normal, error);
}

static int read_interception(const struct element *root, struct policy *policy, struct error *error)
{
    struct element setting = member_of(root, "tls_interception");
    struct element exemptions = member_of(root, "tls_interception_exemptions");

    policy->intercepts_tls = true;
    if (setting.value && read_switch(&setting, "on", "off", &policy->intercepts_tls, error) < 0)
        return -1;
    put_text(policy->document, setting.name, policy->intercepts_tls ? "on" : "off");
    if (read_selectors(&exemptions, NAMES(HOST_MEMBERS, "ports", "port"), &policy->exemptions,
                       policy->document, error) < 0)
        return -1;
    if (policy->exemptions.count == 0)
        json_object_del(policy->document, exemptions.name);
    return 0;
}

static int read_identifier(const struct element *object, const char *name, const char **identifier,
                           json_t *normal, struct error *error)
{
    struct element element = member_of(object, name);
    char printable[POLICY_IDENTIFIER_MAX + 1];
    const char *text;

    if (read_text(&element, &text, error) < 0)
        return -1;
    text_copy(printable, sizeof(printable), text);
    text_make_printable(printable);
    if (!*text || !text_equal(printable, text))
        return REFUSE(&element, error, "must be 1 to %d bytes of printable text",
                      POLICY_IDENTIFIER_MAX);
    *identifier = put_text(normal, name, text);
    return 0;
}

static int read_destination(const struct element *object, struct credential_rule *rule,
                            json_t *normal, struct error *error)
{
    struct element destination = member_of(object, "destination");
    struct element host = member_of(&destination, "exact_host");
    struct element port = member_of(&destination, "port");
    json_t *item = put(normal, destination.name, json_object());

    rule->port = HTTPS_PORT;
    if (check_object(&destination, NAMES("exact_host", "port", "path_prefix"), error) < 0 ||
        read_name(&host, false, &rule->destination, item, error) < 0 ||
        (port.value && read_port(&port, &rule->port, error) < 0))
        return -1;
    if (rule->port != HTTPS_PORT)
        put(item, port.name, json_integer(rule->port));
    return read_path_prefix(&destination, &rule->destination, item, error);
}

/* `headers` collects the names that the policy's rules have used so far. */
static int read_bindings(const struct element *object, const char *rule_id,
                         struct credential_rule *rule, json_t *headers, json_t *normal,
                         struct error *error)
{
    struct element list = member_of(object, "credential_header_bindings");
    json_t *items = put(normal, list.name, json_array());

    if (check_array(&list, 1, POLICY_HEADERS_MAX, error) < 0)
        return -1;
    rule->binding_count = json_array_size(list.value);
    rule->bindings = xzalloc(rule->binding_count * sizeof(*rule->bindings));
    for (size_t i = 0; i < rule->binding_count; i++) {
        struct policy_binding *binding = &rule->bindings[i];
        struct element entry = item_of(&list, i);
        struct element header = member_of(&entry, "header_name");
        json_t *item = append(items, json_object());
        char name[POLICY_IDENTIFIER_MAX + 1];

        if (check_object(&entry, NAMES("header_name", "credential_reference_id"), error) < 0 ||
            read_token(&header, tolower, name, POLICY_IDENTIFIER_MAX, error) < 0)
            return -1;
        if (is_among(name, reserved_headers) || text_after(name, "x-space-"))
            return REFUSE(&header, error, "\"%s\" is reserved", name);
        if (json_object_get(headers, name) == normal)
            return REFUSE(&header, error, "\"%s\" appears twice in this rule", name);
        put(headers, name, json_incref(normal));
        if (json_object_size(headers) > POLICY_HEADERS_MAX)
            return REFUSE(&header, error, "the rules can set at most %d different headers",
                          POLICY_HEADERS_MAX);
        binding->rule_id = rule_id;
        binding->header_name = put_text(item, header.name, name);
        if (read_identifier(&entry, "credential_reference_id", &binding->secret_id, item, error) <
            0)
            return -1;
    }
    return 0;
}

static int read_credential_rules(const struct element *root, struct policy *policy,
                                 struct error *error)
{
    const char *const *members =
        NAMES("rule_id", "destination", "supported_http_methods", "credential_header_bindings");
    struct element list = member_of(root, "network_credential_rules");
    size_t count = json_array_size(list.value);
    AUTO_JSON json_t *headers = json_object();
    AUTO_JSON json_t *ids = json_object();

    if (check_array(&list, 0, POLICY_CREDENTIAL_RULES_MAX, error) < 0)
        return -1;
    if (count == 0)
        return 0;
    if (!policy->intercepts_tls)
        return REFUSE(&list, error, "need tls_interception to be \"on\"");
    policy->credential_rules = xzalloc(count * sizeof(*policy->credential_rules));
    policy->credential_rule_count = count;

    json_t *items = put(policy->document, list.name, json_array());
    for (size_t i = 0; i < count; i++) {
        struct credential_rule *rule = &policy->credential_rules[i];
        struct element object = item_of(&list, i);
        struct element methods = member_of(&object, "supported_http_methods");
        json_t *item = append(items, json_object());
        const char *id;

        if (check_object(&object, members, error) < 0 ||
            read_identifier(&object, "rule_id", &id, item, error) < 0 ||
            read_destination(&object, rule, item, error) < 0 ||
            read_methods(&methods, &rule->destination, item, error) < 0 ||
            read_bindings(&object, id, rule, headers, item, error) < 0)
            return -1;
        if (json_object_get(ids, id))
            return REFUSE(&object, error, "an earlier rule has the rule_id \"%s\"", id);
        put(ids, id, json_true());
    }
    return 0;
}

static int read_version(const struct element *root, struct policy *policy, struct error *error)
{
    struct element version = member_of(root, "version");
    json_t *known = put(policy->document, version.name, json_string("v1"));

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
        read_credential_rules(&root, policy, error) < 0)
        return NULL;
    return TAKE(policy);
}

json_t *policy_to_json(const struct policy *policy)
{
    return json_deep_copy(policy->document);
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->credential_rule_count; i++)
        free(policy->credential_rules[i].bindings);
    free(policy->credential_rules);
    free(policy->allow.items);
    free(policy->deny.items);
    free(policy->exemptions.items);
    json_decref(policy->document);
    free(policy);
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

const char *policy_secret_id(const struct policy *policy, size_t index)
{
    for (size_t i = 0; policy && i < policy->credential_rule_count; i++) {
        const struct credential_rule *rule = &policy->credential_rules[i];

        if (index < rule->binding_count)
            return rule->bindings[index].secret_id;
        index -= rule->binding_count;
    }
    return NULL;
}
