#include "proto/policy_selector.h"

#include <ctype.h>

#include "base/memory.h"
#include "base/text.h"
#include "proto/request_path.h"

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

int selectors_read(const struct element *list, const char *const *members,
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
