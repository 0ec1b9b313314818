#include "api/e2b/network_fields.h"

#include <arpa/inet.h>
#include <limits.h>
#include <strings.h>

#include "api/common/fields.h"
#include "api/e2b/members.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/policy.h"

#define IDENTITY_MARK "${e2b.identity."
#define E2B_MARK "${e2b."
/* How a value that is not shown can still be sent back. */
#define SEALED_MARK "${airlock.sealed."

#define OUTBOUND_MEMBERS "allowOut", "denyOut", "rules", "egressProxy", "dnsServers"
#define INBOUND_MEMBERS                                                                            \
    "allowPublicTraffic", "maskRequestHost", "httpsPorts", "exposeLocalhostPorts"

static int check_supported(json_t *network, struct error *error)
{
    json_t *name_servers = NULL;
    bool exposes_loopback = true;

    if (field_array(network, "dnsServers", 0, SIZE_MAX, &name_servers, error) < 0 ||
        field_boolean(network, "exposeLocalhostPorts", &exposes_loopback, error) < 0)
        return -1;
    if (field_get(network, "egressProxy"))
        return FAIL(
            error, ERROR_INVALID,
            "Airlock does not support `egressProxy`: its gateway connects to each host itself");
    if (json_array_size(name_servers) > 0)
        return FAIL(error, ERROR_INVALID,
                    "Airlock does not support `dnsServers`: its gateway answers all DNS itself");
    if (!exposes_loopback)
        return FAIL(error, ERROR_INVALID,
                    "Airlock does not support turning off `exposeLocalhostPorts`");
    return 0;
}

/* allowOut and denyOut. */

static json_t *name_selector(const char *text, struct error *error)
{
    char pattern[HOST_SIZE];

    if (host_pattern_parse(text, pattern, error) < 0)
        return NULL;
    return json_pack("{ss}", pattern[0] == '*' ? "wildcard_domain" : "domain", pattern);
}

struct destinations {
    json_t *selectors;
    bool has_name;
    struct ipv4_range {
        uint64_t first;
        uint64_t end;
    } ranges[POLICY_SELECTORS_MAX];
    size_t range_count;
};

static void add_range(struct destinations *list, const char *text, const struct cidr *range)
{
    const uint8_t *bytes = address_ipv4(&range->first);
    uint32_t first;

    json_array_append_new(list->selectors,
                          json_pack("{ss}", strchr(text, '/') ? "cidr" : "ip", text));
    if (!bytes)
        return;
    memcpy(&first, bytes, sizeof(first));
    list->ranges[list->range_count++] = (struct ipv4_range){
        ntohl(first),
        ntohl(first) + (UINT64_C(1) << (sizeof(range->first) * CHAR_BIT - range->bits))};
}

static int read_destinations(json_t *network, const char *field, bool takes_names,
                             struct destinations *list, struct error *error)
{
    json_t *entries = NULL;
    size_t index;
    json_t *entry;

    if (field_array(network, field, 0, POLICY_SELECTORS_MAX, &entries, error) < 0)
        return -1;
    json_array_foreach (entries, index, entry) {
        const char *text = json_string_value(entry);
        struct cidr range;

        if (text && cidr_parse(text, &range)) {
            add_range(list, text, &range);
            continue;
        }
        if (!text || !takes_names || strchr(text, '/'))
            return FAIL(error, ERROR_INVALID,
                        "`%s[%zu]` must be %san address or a range such as 203.0.113.0/24", field,
                        index, takes_names ? "a domain, " : "");
        if (json_array_append_new(list->selectors, name_selector(text, error)) < 0)
            return FAIL_WRAP(error, "`%s[%zu]`", field, index);
        list->has_name = true;
    }
    return 0;
}

/* E2B has only IPv4, so this means all traffic, to names and over IPv6 too. */
static bool covers_ipv4(const struct destinations *list)
{
    uint64_t reached = 0;
    uint64_t before;

    do {
        before = reached;
        for (size_t i = 0; i < list->range_count; i++) {
            if (list->ranges[i].first <= reached)
                reached = GREATER(reached, list->ranges[i].end);
        }
    } while (reached != before);
    return reached > UINT32_MAX;
}

static json_t *read_egress(json_t *network, bool allows_internet, struct error *error)
{
    AUTO_JSON json_t *allow = json_array();
    AUTO_JSON json_t *deny = json_array();
    struct destinations allowed = {allow};
    struct destinations denied = {deny};

    if (read_destinations(network, "allowOut", true, &allowed, error) < 0 ||
        read_destinations(network, "denyOut", false, &denied, error) < 0)
        return NULL;

    bool denies_all = !allows_internet || covers_ipv4(&denied);
    if (allowed.has_name && !denies_all) {
        error_set(error, ERROR_INVALID,
                  "`allowOut` lists domains, so `denyOut` must hold 0.0.0.0/0 (ALL_TRAFFIC); "
                  "without it all other traffic would be allowed too");
        return NULL;
    }
    return json_pack("{ss ss sO sO}", "default_action",
                     denies_all && !covers_ipv4(&allowed) ? "deny" : "allow", "precedence",
                     json_array_size(deny) > 0 ? "allow" : "deny", "allow", allow, "deny", deny);
}

/* rules. No error repeats a header's value. */

static const char *find_mark(const char *text)
{
    while ((text = strstr(text, "${")) && !text_after(text, E2B_MARK) &&
           !text_after(text, SEALED_MARK))
        text++;
    return text;
}

static void add_part(json_t *parts, const char *kind, const char *start, const char *end)
{
    json_array_append_new(parts, json_pack("{ss%}", kind, start, (size_t)(end - start)));
}

static int read_value(const char *text, json_t *parts, struct error *error)
{
    for (const char *mark; (mark = find_mark(text));) {
        const char *secret = text_after(mark, E2B_SECRET_MARK);
        const char *start = secret ?: text_after(mark, SEALED_MARK);
        const char *end = strchr(mark, '}');

        if (text_after(mark, IDENTITY_MARK))
            return FAIL(error, ERROR_INVALID,
                        "Airlock does not support workload identity tokens; store a "
                        "credential as a secret, and write " E2B_SECRET_MARK "NAME}");
        if (!start || !end || end == start)
            return FAIL(error, ERROR_INVALID, "a placeholder is written " E2B_SECRET_MARK "NAME}");
        if (json_array_size(parts) >= POLICY_PARTS_MAX)
            return FAIL(error, ERROR_INVALID, "it holds too many placeholders");
        if (mark > text)
            add_part(parts, "text", text, mark);
        add_part(parts, secret ? "secret" : "sealed", start, end);
        text = end + 1;
    }
    if (*text || json_array_size(parts) == 0)
        add_part(parts, "text", text, strchr(text, '\0'));
    return 0;
}

static void remove_header(json_t *headers, const char *name)
{
    const char *earlier;
    json_t *parts;

    json_object_foreach (headers, earlier, parts) {
        if (strcasecmp(earlier, name) == 0) {
            json_object_del(headers, earlier);
            return;
        }
    }
}

/* A host's rules apply in order, so a later value replaces an earlier one. */
static int read_rule(json_t *rule, json_t *headers, struct error *error)
{
    json_t *given = NULL;
    const char *name;
    json_t *value;

    if (e2b_check_members(rule, "a rule", MEMBERS("transform"), error) < 0 ||
        e2b_check_members(field_get(rule, "transform"), "`transform`", MEMBERS("headers"), error) <
            0 ||
        field_object(rule, "transform.headers", &given, error) < 0)
        return -1;
    json_object_foreach (given, name, value) {
        AUTO_JSON json_t *parts = json_array();

        if (!json_is_string(value))
            return FAIL(error, ERROR_INVALID, "the header %.64s must be a string", name);
        if (read_value(json_string_value(value), parts, error) < 0)
            return FAIL_WRAP(error, "the header %.64s", name);
        remove_header(headers, name);
        json_object_set(headers, name, parts);
        if (json_object_size(headers) > POLICY_HEADERS_MAX)
            return FAIL(error, ERROR_INVALID, "at most %d headers can be set", POLICY_HEADERS_MAX);
    }
    return 0;
}

static const char *host_of(const json_t *selector)
{
    for (const char *const *name = MEMBERS("domain", "wildcard_domain", "ip", "cidr"); *name;
         name++) {
        if (json_object_get(selector, *name))
            return json_string_value(json_object_get(selector, *name));
    }
    return "";
}

static size_t specificity(const json_t *rule)
{
    return json_object_get(rule, "domain") ? HOST_SIZE : strlen(host_of(rule));
}

/* In a policy only the first rule that matches applies, so the more specific host goes first. */
static int read_host_rules(const char *host, json_t *rules, json_t *header_rules,
                           struct error *error)
{
    AUTO_JSON json_t *headers = json_object();
    AUTO_JSON json_t *merged = name_selector(host, error);
    size_t index;
    json_t *rule;

    if (!merged)
        return -1;
    if (!json_is_array(rules))
        return FAIL(error, ERROR_INVALID, "a host's rules must be an array");
    json_array_foreach (rules, index, rule) {
        if (read_rule(rule, headers, error) < 0)
            return -1;
    }
    json_array_foreach (header_rules, index, rule) {
        if (specificity(rule) < specificity(merged))
            break;
        if (text_equal(host_of(rule), host_of(merged)))
            return FAIL(error, ERROR_INVALID, "the host is listed twice");
    }
    json_object_set(merged, "headers", headers);
    return json_array_insert(header_rules, index, merged);
}

static int read_rules(json_t *network, json_t *header_rules, struct error *error)
{
    json_t *hosts = NULL;
    const char *host;
    json_t *rules;

    if (field_object(network, "rules", &hosts, error) < 0)
        return -1;
    if (json_object_size(hosts) > POLICY_HEADER_RULES_MAX)
        return FAIL(error, ERROR_INVALID, "`rules` can name at most %d hosts",
                    POLICY_HEADER_RULES_MAX);
    json_object_foreach (hosts, host, rules) {
        if (read_host_rules(host, rules, header_rules, error) < 0)
            return FAIL_WRAP(error, "`rules` for %.253s", host);
    }
    return 0;
}

static bool says_nothing(const json_t *egress, const json_t *header_rules)
{
    return json_array_size(json_object_get(egress, "allow")) == 0 &&
           json_array_size(json_object_get(egress, "deny")) == 0 &&
           json_array_size(header_rules) == 0;
}

int e2b_network_to_draft(json_t *body, enum e2b_network_body kind, json_t **draft,
                         struct error *error)
{
    bool is_update = kind == E2B_NETWORK_OF_UPDATE;
    json_t *network = is_update ? body : field_get(body, "network");
    const char *const *members = is_update ? MEMBERS(OUTBOUND_MEMBERS, "allow_internet_access")
                                           : MEMBERS(OUTBOUND_MEMBERS, INBOUND_MEMBERS);
    AUTO_JSON json_t *header_rules = json_array();
    bool allows_internet = true;

    *draft = NULL;
    if (e2b_check_members(network, is_update ? "an update of the network" : "`network`", members,
                          error) < 0 ||
        field_boolean(body, "allow_internet_access", &allows_internet, error) < 0 ||
        check_supported(network, error) < 0 || read_rules(network, header_rules, error) < 0)
        return -1;

    AUTO_JSON json_t *egress = read_egress(network, allows_internet, error);
    if (!egress)
        return -1;
    if (!allows_internet && says_nothing(egress, header_rules))
        return 0;

    AUTO_JSON json_t *document =
        json_pack("{sO sO}", "egress", egress, "header_rules", header_rules);
    AUTO_POLICY struct policy *policy = policy_parse(document, error);
    if (!policy)
        return FAIL_WRAP(error, "`rules`");
    *draft = policy_to_json(policy);
    return 0;
}

/* The way back. */

static void show_destinations(const json_t *selectors, const char *field, json_t *network)
{
    AUTO_JSON json_t *entries = json_array();
    size_t index;
    json_t *selector;

    json_array_foreach (selectors, index, selector)
        json_array_append_new(entries, json_string(host_of(selector)));
    if (index > 0)
        json_object_set(network, field, entries);
}

static json_t *show_value(const json_t *parts)
{
    AUTO_BUFFER struct buffer value = {0};
    size_t index;
    json_t *part;

    json_array_foreach (parts, index, part) {
        const char *text = json_string_value(json_object_iter_value(json_object_iter(part)));

        if (json_object_get(part, "text"))
            buffer_append_span(&value, span_of_text(text));
        else
            buffer_printf(&value, "%s%s}",
                          json_object_get(part, "secret") ? E2B_SECRET_MARK : SEALED_MARK, text);
    }
    return json_string(buffer_text(&value));
}

static json_t *show_rule(const json_t *rule)
{
    AUTO_JSON json_t *headers = json_object();
    const char *name;
    json_t *parts;

    json_object_foreach (json_object_get(rule, "headers"), name, parts)
        json_object_set_new(headers, name, show_value(parts));
    return json_object_size(headers) > 0 ? json_pack("[{s{sO}}]", "transform", "headers", headers)
                                         : json_array();
}

void e2b_network_from_draft(const json_t *draft, json_t *detail)
{
    const json_t *egress = json_object_get(draft, "egress");
    const char *action = json_string_value(json_object_get(egress, "default_action"));
    AUTO_JSON json_t *network = json_object();
    AUTO_JSON json_t *rules = json_object();
    size_t index;
    json_t *rule;

    show_destinations(json_object_get(egress, "allow"), "allowOut", network);
    show_destinations(json_object_get(egress, "deny"), "denyOut", network);
    json_array_foreach (json_object_get(draft, "header_rules"), index, rule) {
        if (!json_object_get(rules, host_of(rule)))
            json_object_set_new(rules, host_of(rule), show_rule(rule));
    }
    if (json_object_size(rules) > 0)
        json_object_set(network, "rules", rules);
    json_object_set(detail, "network", network);
    json_object_set_new(detail, "allowInternetAccess",
                        json_boolean(action && text_equal(action, "allow")));
}
