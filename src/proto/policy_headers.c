#include "proto/policy_headers.h"

#include <ctype.h>
#include <strings.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/field_name.h"
#include "proto/policy_selector.h"

static const char *const *const reserved_headers =
    NAMES("connection", "content-length", "host", "http2-settings", "keep-alive",
          "proxy-authenticate", "proxy-authorization", "proxy-connection", "space-credential", "te",
          "trailer", "transfer-encoding", "upgrade", "x-space-*");

static int read_identifier(const struct element *object, const char *name, const char **identifier,
                           json_t *normal, struct error *error)
{
    struct element element = element_member(object, name);
    char printable[POLICY_IDENTIFIER_MAX + 1];
    const char *text;

    if (element_text(&element, &text, error) < 0)
        return -1;
    text_copy(printable, sizeof(printable), text);
    text_make_printable(printable);
    if (!*text || !text_equal(printable, text))
        return REFUSE(&element, error, "must be 1 to %d bytes of printable text",
                      POLICY_IDENTIFIER_MAX);
    *identifier = normal_put_text(normal, name, text);
    return 0;
}

static int read_destination(const struct element *object, struct credential_rule *rule,
                            json_t *normal, struct error *error)
{
    struct element destination = element_member(object, "destination");
    struct element host = element_member(&destination, "exact_host");
    struct element port = element_member(&destination, "port");
    json_t *item = normal_put(normal, destination.name, json_object());

    rule->port = HTTPS_PORT;
    if (element_check_object(&destination, NAMES("exact_host", "port", "path_prefix"), error) < 0 ||
        selector_read_name(&host, false, &rule->destination, item, error) < 0 ||
        (port.value && element_port(&port, &rule->port, error) < 0))
        return -1;
    if (rule->port != HTTPS_PORT)
        normal_put(item, port.name, json_integer(rule->port));
    return selector_read_path_prefix(&destination, &rule->destination, item, error);
}

/* In lower case. `headers` leads from each name used so far to the last `rule` that used it. */
static int read_header_name(const struct element *header, json_t *rule, json_t *headers,
                            char name[POLICY_IDENTIFIER_MAX + 1], struct error *error)
{
    if (element_token(header, tolower, name, POLICY_IDENTIFIER_MAX, error) < 0)
        return -1;
    if (field_is_among(name, reserved_headers))
        return REFUSE(header, error, "\"%s\" is reserved", name);
    if (field_reroutes(name) || field_is_among(name, method_override_fields))
        return REFUSE(header, error,
                      "\"%s\" could make a server serve another host, path or method "
                      "than the one that was allowed",
                      name);
    if (json_object_get(headers, name) == rule)
        return REFUSE(header, error, "\"%s\" appears twice in this rule", name);
    normal_put(headers, name, json_incref(rule));
    if (json_object_size(headers) > POLICY_HEADERS_MAX)
        return REFUSE(header, error, "the rules can set at most %d different headers",
                      POLICY_HEADERS_MAX);
    return 0;
}

static int read_bindings(const struct element *object, const char *rule_id,
                         struct credential_rule *rule, json_t *headers, json_t *normal,
                         struct error *error)
{
    struct element list = element_member(object, "credential_header_bindings");
    json_t *items = normal_put(normal, list.name, json_array());

    if (element_check_array(&list, 1, POLICY_HEADERS_MAX, error) < 0)
        return -1;
    rule->binding_count = json_array_size(list.value);
    rule->bindings = xzalloc(rule->binding_count * sizeof(*rule->bindings));
    for (size_t i = 0; i < rule->binding_count; i++) {
        struct policy_binding *binding = &rule->bindings[i];
        struct element entry = element_item(&list, i);
        struct element header = element_member(&entry, "header_name");
        json_t *item = normal_append(items, json_object());
        char name[POLICY_IDENTIFIER_MAX + 1];

        if (element_check_object(&entry, NAMES("header_name", "credential_reference_id"), error) <
                0 ||
            read_header_name(&header, normal, headers, name, error) < 0)
            return -1;
        binding->rule_id = rule_id;
        binding->needs_tls = true;
        binding->header_name = normal_put_text(item, header.name, name);
        if (read_identifier(&entry, "credential_reference_id", &binding->secret_id, item, error) <
            0)
            return -1;
    }
    return 0;
}

static int read_credential_rules(const struct element *root, struct policy *policy, json_t *headers,
                                 struct error *error)
{
    const char *const *members =
        NAMES("rule_id", "destination", "supported_http_methods", "credential_header_bindings");
    struct element list = element_member(root, "network_credential_rules");
    size_t count = json_array_size(list.value);
    AUTO_JSON json_t *ids = json_object();

    if (element_check_array(&list, 0, POLICY_CREDENTIAL_RULES_MAX, error) < 0)
        return -1;
    if (count == 0)
        return 0;
    if (!policy->intercepts_tls)
        return REFUSE(&list, error, "need tls_interception to be \"on\"");
    policy->credential_rules = xzalloc(count * sizeof(*policy->credential_rules));
    policy->credential_rule_count = count;

    json_t *items = normal_put(policy->document, list.name, json_array());
    for (size_t i = 0; i < count; i++) {
        struct credential_rule *rule = &policy->credential_rules[i];
        struct element object = element_item(&list, i);
        struct element methods = element_member(&object, "supported_http_methods");
        json_t *item = normal_append(items, json_object());
        const char *id;

        if (element_check_object(&object, members, error) < 0 ||
            read_identifier(&object, "rule_id", &id, item, error) < 0 ||
            read_destination(&object, rule, item, error) < 0 ||
            selector_read_methods(&methods, &rule->destination, item, error) < 0 ||
            read_bindings(&object, id, rule, headers, item, error) < 0)
            return -1;
        if (json_object_get(ids, id))
            return REFUSE(&object, error, "an earlier rule has the rule_id \"%s\"", id);
        normal_put(ids, id, json_true());
    }
    return 0;
}

/* What the header rules of one policy have used up so far. */
struct tally {
    json_t *headers;
    size_t parts;
    size_t bytes;
};

static bool names_a_credential(const char *header_name)
{
    size_t length = strlen(header_name);

    return strcasecmp(header_name, "authorization") == 0 ||
           (length >= 3 && strcasecmp(header_name + length - 3, "key") == 0);
}

/* No error repeats the text, which may be a credential. */
static int read_part(const struct element *part, struct tally *tally, json_t *normal,
                     struct error *error)
{
    const char *text;

    if (element_check_object(part, NAMES("text", "secret", "sealed"), error) < 0)
        return -1;
    if (json_object_size(part->value) != 1)
        return REFUSE(part, error, "needs exactly one of text, secret and sealed");
    if (++tally->parts > POLICY_PARTS_MAX)
        return REFUSE(part, error, "the header rules can have at most %d parts", POLICY_PARTS_MAX);

    struct element member =
        element_member(part, json_object_iter_key(json_object_iter(part->value)));
    if (text_equal(member.name, "secret"))
        return read_identifier(part, member.name, &text, normal, error);
    if (element_text(&member, &text, error) < 0)
        return -1;
    if (text_equal(member.name, "text") && strlen(text) > POLICY_TEXT_MAX)
        return REFUSE(&member, error, "is longer than %zu bytes", POLICY_TEXT_MAX);
    for (const char *at = text; *at; at++) {
        if (iscntrl((uint8_t)*at))
            return REFUSE(&member, error, "cannot hold a line break or another control character");
    }
    tally->bytes += strlen(text);
    if (tally->bytes > POLICY_TEXTS_MAX)
        return REFUSE(&member, error, "the header rules can hold at most %zu bytes of text",
                      POLICY_TEXTS_MAX);
    normal_put_text(normal, member.name, text);
    return 0;
}

static int read_value(const struct element *header, struct policy_binding *binding,
                      struct tally *tally, json_t *normal, struct error *error)
{
    json_t *parts = normal_put(normal, header->name, json_array());

    if (element_check_array(header, 1, POLICY_PARTS_MAX, error) < 0)
        return -1;
    binding->header_name = json_object_iter_key(json_object_iter_at(normal, header->name));
    binding->parts = parts;
    binding->needs_tls = names_a_credential(header->name);
    for (size_t i = 0; i < json_array_size(header->value); i++) {
        struct element part = element_item(header, i);
        json_t *item = normal_append(parts, json_object());

        if (read_part(&part, tally, item, error) < 0)
            return -1;
        binding->needs_tls |= json_object_get(item, "secret") != NULL;
    }
    return 0;
}

static int read_header_rule(const struct element *object, struct header_rule *rule,
                            struct tally *tally, json_t *normal, struct error *error)
{
    struct element headers = element_member(object, "headers");
    const char *key;
    json_t *value;

    if (element_check_object(object, NAMES("domain", "wildcard_domain", "headers"), error) < 0 ||
        selector_read_host(object, &rule->destination, normal, error) < 0)
        return -1;
    if (!json_is_object(headers.value))
        return REFUSE(&headers, error, headers.value ? "must be an object" : "is required");
    text_format(rule->id, sizeof(rule->id), "header_rules[%zu]", object->index);
    rule->bindings = xzalloc(POLICY_HEADERS_MAX * sizeof(*rule->bindings));

    json_t *values = normal_put(normal, headers.name, json_object());
    json_object_foreach (headers.value, key, value) {
        AUTO_JSON json_t *spelling = json_string(key);
        struct element header = element_member(&headers, key);
        char name[POLICY_IDENTIFIER_MAX + 1];

        if (read_header_name(&(struct element){spelling, object, headers.name}, normal,
                             tally->headers, name, error) < 0)
            return -1;

        struct policy_binding *binding = &rule->bindings[rule->binding_count++];
        binding->rule_id = rule->id;
        if (read_value(&header, binding, tally, values, error) < 0)
            return -1;
    }
    return 0;
}

static int read_header_rules(const struct element *root, struct policy *policy, json_t *headers,
                             struct error *error)
{
    struct element list = element_member(root, "header_rules");
    size_t count = json_array_size(list.value);
    struct tally tally = {headers};

    if (element_check_array(&list, 0, POLICY_HEADER_RULES_MAX, error) < 0)
        return -1;
    if (count == 0)
        return 0;
    if (!policy->intercepts_tls)
        return REFUSE(&list, error, "need tls_interception to be \"on\"");
    policy->header_rules = xzalloc(count * sizeof(*policy->header_rules));
    policy->header_rule_count = count;

    json_t *items = normal_put(policy->document, list.name, json_array());
    for (size_t i = 0; i < count; i++) {
        struct element object = element_item(&list, i);

        if (read_header_rule(&object, &policy->header_rules[i], &tally,
                             normal_append(items, json_object()), error) < 0)
            return -1;
    }
    return 0;
}

int policy_read_headers(const struct element *root, struct policy *policy, struct error *error)
{
    AUTO_JSON json_t *headers = json_object();

    if (read_credential_rules(root, policy, headers, error) < 0)
        return -1;
    return read_header_rules(root, policy, headers, error);
}

void policy_visit_credential_texts(const struct policy *policy, policy_text_visitor *visit,
                                   void *context)
{
    size_t index;
    json_t *part;

    for (size_t i = 0; i < policy->header_rule_count; i++) {
        const struct header_rule *rule = &policy->header_rules[i];

        for (size_t j = 0; j < rule->binding_count; j++) {
            const char *name = rule->bindings[j].header_name;

            json_array_foreach (rule->bindings[j].parts, index, part) {
                const char *text = json_string_value(json_object_get(part, "text"));

                if (text && names_a_credential(name))
                    visit(context, rule->destination.pattern, name, text);
            }
        }
    }
}
