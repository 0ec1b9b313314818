/* What a policy says about a name, an address, a flow or a request. */
#include <strings.h>

#include "base/text.h"
#include "proto/policy_rules.h"
#include "proto/request_path.h"

#define ANY_PORT 0
#define NO_RULE SIZE_MAX
#define NO_MATCHES ((struct matches){NO_RULE, NO_RULE, NO_RULE})

static const char denied_by_rule[] = "a deny rule matches it";
static const char not_allowed[] = "no allow rule matches it";

struct destination {
    enum host_kind kind;
    char host[HOST_SIZE];
    struct address address;
    uint16_t port;
};

/* The first rules of a list that match a destination, or NO_RULE. */
struct matches {
    size_t whole;  /* without methods or a path */
    size_t listed; /* the same, and it lists the port */
    size_t narrow; /* with methods or a path */
};

/* All that decides about a destination before any request is seen. */
struct standing {
    struct destination to;
    struct matches allow;
    struct matches deny;
    struct verdict verdict;
};

static struct verdict refuse(struct verdict verdict, const char *reason)
{
    verdict.is_allowed = false;
    verdict.must_inspect = false;
    verdict.reason = reason;
    return verdict;
}

static struct verdict by_default(bool is_allowed)
{
    return (struct verdict){
        .is_allowed = is_allowed, .rule = "default", .reason = is_allowed ? "" : not_allowed};
}

static struct verdict allowed_by(size_t index)
{
    struct verdict verdict = by_default(true);

    text_format(verdict.rule, sizeof(verdict.rule), "allow[%zu]", index);
    return verdict;
}

static struct verdict denied_by(size_t index, const char *reason)
{
    struct verdict verdict = {.reason = reason};

    text_format(verdict.rule, sizeof(verdict.rule), "deny[%zu]", index);
    return verdict;
}

static struct destination destination_of(const char *host, uint16_t port)
{
    struct destination to = {.port = port};

    to.kind = host_normalize(span_of_text(host), to.host);
    if (to.kind == HOST_ADDRESS)
        CHECK(address_parse(to.host, &to.address));
    return to;
}

static bool is_narrow(const struct selector *selector)
{
    return selector->methods || selector->path_prefix;
}

static bool matches_host(const struct selector *selector, const struct destination *to,
                         bool is_deny)
{
    struct address embedded;

    if (selector->pattern)
        return to->kind == HOST_NAME && host_pattern_matches(selector->pattern, to->host);
    if (to->kind != HOST_ADDRESS)
        return false;
    return cidr_contains(&selector->range, &to->address) ||
           (is_deny && address_embedded_ipv4(&to->address, &embedded) &&
            cidr_contains(&selector->range, &embedded));
}

static bool matches_port(const struct selector *selector, uint16_t port, bool is_deny)
{
    for (size_t i = 0; i < json_array_size(selector->ports); i++) {
        if (json_integer_value(json_array_get(selector->ports, i)) == port)
            return true;
    }
    return !selector->ports || (port == ANY_PORT && !is_deny);
}

static bool matches_destination(const struct selector *selector, const struct destination *to,
                                bool is_deny)
{
    return matches_host(selector, to, is_deny) && matches_port(selector, to->port, is_deny);
}

/* Some servers take a method in any case. */
static bool matches_method(const struct selector *selector, struct span method, bool is_deny)
{
    for (size_t i = 0; i < json_array_size(selector->methods); i++) {
        const char *listed = json_string_value(json_array_get(selector->methods, i));

        if (strlen(listed) == method.length &&
            (is_deny ? strncasecmp : strncmp)(listed, (const char *)method.data, method.length) ==
                0)
            return true;
    }
    return !selector->methods;
}

static bool matches_request(const struct selector *selector, const struct destination *to,
                            struct span method, const struct request_path *path, bool is_deny)
{
    if (!matches_destination(selector, to, is_deny) || !matches_method(selector, method, is_deny))
        return false;
    if (!selector->path_prefix)
        return true;
    return is_deny ? request_path_may_reach(path, selector->path_prefix)
                   : request_path_stays_below(path, selector->path_prefix);
}

static struct matches find_matches(const struct selectors *list, const struct destination *to,
                                   bool is_deny)
{
    struct matches found = NO_MATCHES;

    for (size_t i = list->count; i-- > 0;) {
        const struct selector *selector = &list->items[i];

        if (!matches_destination(selector, to, is_deny))
            continue;
        *(is_narrow(selector) ? &found.narrow : &found.whole) = i;
        if (!is_narrow(selector) && selector->ports)
            found.listed = i;
    }
    return found;
}

static struct standing find_standing(const struct policy *policy, const char *host, uint16_t port)
{
    struct standing standing = {.to = destination_of(host, port), .verdict = by_default(false)};

    if (!policy || standing.to.kind == HOST_INVALID) {
        standing.verdict.reason = policy ? "it is no valid host" : "the sandbox has no policy";
        return standing;
    }
    standing.allow = find_matches(&policy->allow, &standing.to, false);
    standing.deny = NO_MATCHES;
    if (!policy->allow_wins || (policy->allows_by_default && standing.allow.whole == NO_RULE))
        standing.deny = find_matches(&policy->deny, &standing.to, true);
    if (standing.deny.whole != NO_RULE)
        standing.verdict = denied_by(standing.deny.whole, denied_by_rule);
    else if (standing.allow.whole != NO_RULE)
        standing.verdict = allowed_by(standing.allow.whole);
    else if (policy->allows_by_default)
        standing.verdict = by_default(true);
    else if (standing.allow.narrow != NO_RULE)
        standing.verdict = allowed_by(standing.allow.narrow);
    return standing;
}

/* For an allowed destination: whether the verdict can differ between its requests. */
static bool depends_on_request(const struct policy *policy, const struct standing *standing)
{
    return standing->deny.narrow != NO_RULE ||
           (standing->allow.whole == NO_RULE && !policy->allows_by_default);
}

/* Blames the rule that has to see requests. */
static struct verdict refuse_unseen(const struct standing *standing, const char *reason)
{
    return standing->deny.narrow != NO_RULE ? denied_by(standing->deny.narrow, reason)
                                            : refuse(standing->verdict, reason);
}

static struct verdict judge_other(const struct policy *policy, const struct standing *standing)
{
    static const char only_http[] = "a rule with methods or a path lets only HTTP pass";

    if (!standing->verdict.is_allowed)
        return standing->verdict;
    if (depends_on_request(policy, standing))
        return refuse_unseen(standing, only_http);
    if (standing->to.kind == HOST_ADDRESS)
        return standing->verdict;

    bool is_web_port = standing->to.port == HTTP_PORT || standing->to.port == HTTPS_PORT;
    if (standing->allow.listed != NO_RULE && !is_web_port)
        return allowed_by(standing->allow.listed);
    if (policy->allows_by_default)
        return by_default(true);
    return refuse(standing->verdict,
                  is_web_port
                      ? "by name, only HTTP and HTTPS pass on ports 80 and 443"
                      : "by name, other protocols than HTTP need a rule that lists the port");
}

static struct verdict judge_dial(const struct policy *policy, const char *host, uint16_t port,
                                 bool is_udp)
{
    if (port == ANY_PORT)
        return by_default(false);

    struct standing standing = find_standing(policy, host, port);
    return is_udp ? judge_other(policy, &standing) : standing.verdict;
}

static struct verdict judge_resolved(const struct policy *policy, const char *name,
                                     const struct address *address, uint16_t port)
{
    struct destination to = {.kind = HOST_ADDRESS, .address = *address, .port = port};

    if (!policy)
        return by_default(false);
    if (policy->allow_wins) {
        struct destination named = destination_of(name, port);

        if (find_matches(&policy->allow, &named, false).whole != NO_RULE ||
            find_matches(&policy->allow, &to, false).whole != NO_RULE)
            return by_default(true);
    }

    /* Requests are judged by their name, so a narrow rule could not be applied to them later. */
    struct matches deny = find_matches(&policy->deny, &to, true);
    size_t first = LESSER(deny.whole, deny.narrow);
    return first == NO_RULE ? by_default(true)
                            : denied_by(first, "a deny rule matches its address");
}

static bool intercepts(const struct policy *policy, const char *host, uint16_t port)
{
    struct destination to = destination_of(host, port);

    return !policy || (policy->intercepts_tls &&
                       find_matches(&policy->exemptions, &to, false).whole == NO_RULE);
}

static struct verdict judge_flow(const struct policy *policy, const char *host, uint16_t port,
                                 enum flow_protocol protocol)
{
    if (port == ANY_PORT)
        return by_default(false);

    struct standing standing = find_standing(policy, host, port);
    if (!standing.verdict.is_allowed || protocol == FLOW_OTHER)
        return judge_other(policy, &standing);

    bool is_needed = depends_on_request(policy, &standing);
    bool is_possible = protocol == FLOW_HTTP || intercepts(policy, host, port);
    if (is_needed && !is_possible)
        return refuse_unseen(&standing, "a rule with methods or a path needs TLS interception");
    standing.verdict.must_inspect = is_possible && (is_needed || standing.to.kind == HOST_NAME);
    return standing.verdict;
}

static size_t find_for_request(const struct selectors *list, const struct destination *to,
                               struct span method, const struct request_path *path, bool is_deny)
{
    for (size_t i = 0; i < list->count; i++) {
        if (matches_request(&list->items[i], to, method, path, is_deny))
            return i;
    }
    return NO_RULE;
}

static struct verdict judge_request(const struct policy *policy,
                                    const struct policy_request *request)
{
    static const char ambiguous[] = "servers could read its path in more than one way";

    if (request->port == ANY_PORT)
        return by_default(false);

    struct standing standing = find_standing(policy, request->host, request->port);
    if (!standing.verdict.is_allowed || !depends_on_request(policy, &standing))
        return standing.verdict;

    AUTO_REQUEST_PATH struct request_path path = request_path_read(request->path);
    size_t rule = find_for_request(&policy->deny, &standing.to, request->method, &path, true);
    if (rule != NO_RULE)
        return denied_by(rule, path.is_ambiguous && policy->deny.items[rule].path_prefix
                                   ? ambiguous
                                   : denied_by_rule);
    rule = find_for_request(&policy->allow, &standing.to, request->method, &path, false);
    if (rule != NO_RULE)
        return allowed_by(rule);
    if (policy->allows_by_default)
        return by_default(true);
    return refuse(by_default(false),
                  path.is_ambiguous ? ambiguous : "no allow rule matches its method and path");
}

/* Each question goes to the policy and to its ceiling. */

static const struct policy *ceiling_of(const struct policy *policy)
{
    return policy ? policy->ceiling : NULL;
}

/* Where both refuse, the ceiling is named, since no change of the policy would help. */
static struct verdict cap(struct verdict own, struct verdict ceiling)
{
    if (!ceiling.is_allowed)
        return (struct verdict){.rule = CEILING_RULE,
                                .reason = "it is beyond the ceiling that the operator has set"};
    if (!own.is_allowed)
        return own;
    own.must_inspect |= ceiling.must_inspect;
    /* "default" would say that any other name had passed too. */
    if (text_equal(own.rule, "default") && !text_equal(ceiling.rule, "default"))
        text_copy(own.rule, sizeof(own.rule), CEILING_RULE);
    return own;
}

#define JUDGE_BOTH(judge, policy, ...)                                                             \
    (ceiling_of(policy) ? cap(judge(policy, __VA_ARGS__), judge(ceiling_of(policy), __VA_ARGS__))  \
                        : judge(policy, __VA_ARGS__))

static struct verdict judge_name(const struct policy *policy, const char *name)
{
    return find_standing(policy, name, ANY_PORT).verdict;
}

struct verdict policy_judge_name(const struct policy *policy, const char *name)
{
    return JUDGE_BOTH(judge_name, policy, name);
}

struct verdict policy_judge_dial(const struct policy *policy, const char *host, uint16_t port,
                                 bool is_udp)
{
    return JUDGE_BOTH(judge_dial, policy, host, port, is_udp);
}

struct verdict policy_judge_resolved(const struct policy *policy, const char *name,
                                     const struct address *address, uint16_t port)
{
    return JUDGE_BOTH(judge_resolved, policy, name, address, port);
}

struct verdict policy_judge_flow(const struct policy *policy, const char *host, uint16_t port,
                                 enum flow_protocol protocol)
{
    return JUDGE_BOTH(judge_flow, policy, host, port, protocol);
}

struct verdict policy_judge_request(const struct policy *policy,
                                    const struct policy_request *request)
{
    return JUDGE_BOTH(judge_request, policy, request);
}

bool policy_intercepts(const struct policy *policy, const char *host, uint16_t port)
{
    return intercepts(policy, host, port) ||
           (ceiling_of(policy) && intercepts(ceiling_of(policy), host, port));
}

/* Adds those for headers that have none yet. Returns how many there are then. */
static size_t add_bindings(struct policy_binding *bindings, size_t count,
                           const struct policy_binding *offered, size_t offered_count)
{
    for (size_t i = 0; i < offered_count; i++) {
        size_t at = 0;

        while (at < count && strcasecmp(bindings[at].header_name, offered[i].header_name) != 0)
            at++;
        if (at == count)
            bindings[count++] = offered[i];
    }
    return count;
}

size_t policy_find_bindings(const struct policy *policy, const struct policy_request *request,
                            struct policy_binding bindings[POLICY_HEADERS_MAX])
{
    if (!policy || policy->credential_rule_count + policy->header_rule_count == 0)
        return 0;

    struct destination to = destination_of(request->host, request->port);
    AUTO_REQUEST_PATH struct request_path path = request_path_read(request->path);
    size_t count = 0;
    for (size_t i = 0; i < policy->credential_rule_count; i++) {
        const struct credential_rule *rule = &policy->credential_rules[i];

        if (rule->port == to.port &&
            matches_request(&rule->destination, &to, request->method, &path, false))
            count = add_bindings(bindings, count, rule->bindings, rule->binding_count);
    }
    for (size_t i = 0; i < policy->header_rule_count; i++) {
        const struct header_rule *rule = &policy->header_rules[i];

        if (matches_host(&rule->destination, &to, false))
            return add_bindings(bindings, count, rule->bindings, rule->binding_count);
    }
    return count;
}
