#include <errno.h>
#include <stdarg.h>

#include "base/memory.h"
#include "dialer/dialer.h"
#include "dialer/route.h"

/* A range that the operator opened with --allow-private. */
struct opening {
    struct cidr range;
    bool is_used; /* a TCP connection may depend on it */
};

struct rules {
    struct policy *policy;
    struct opening *openings;
    size_t opening_count;
};

static struct rules rules;
static int routes;

struct outcome outcome_of(enum dial_outcome code, const char *format, ...)
{
    struct outcome outcome = {code};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(outcome.reason, sizeof(outcome.reason), format, arguments);
    va_end(arguments);
    return outcome;
}

int rules_start(struct error *error)
{
    routes = route_open();
    return routes < 0 ? FAIL_ERRNO(error, "cannot consult the routing table") : 0;
}

static int parse(const json_t *configuration, struct rules *parsed, struct error *error)
{
    const json_t *policy = json_object_get(configuration, "policy");
    const json_t *ranges = json_object_get(configuration, "allow_private");

    if (!policy)
        return FAIL(error, ERROR_INVALID, "the configuration is not JSON that holds a policy");
    parsed->openings = xzalloc(json_array_size(ranges) * sizeof(*parsed->openings));
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const char *text = json_string_value(json_array_get(ranges, i));

        if (!text || !cidr_parse(text, &parsed->openings[i].range))
            return FAIL(error, ERROR_INVALID, "allow_private[%zu] is no range of addresses", i);
        parsed->opening_count++;
    }
    if (json_is_null(policy))
        return 0;
    parsed->policy = policy_parse_under(policy, json_object_get(configuration, "ceiling"), error);
    return parsed->policy ? 0 : FAIL_WRAP(error, "policy");
}

static struct opening *find_opening(const struct cidr *range)
{
    for (size_t i = 0; i < rules.opening_count; i++) {
        struct opening *opening = &rules.openings[i];

        if (opening->range.bits <= range->bits && cidr_contains(&opening->range, &range->first))
            return opening;
    }
    return NULL;
}

static struct opening *find_opening_for(const struct address *address)
{
    return find_opening(&(struct cidr){*address, sizeof(address->bytes) * CHAR_BIT});
}

/*
 * The gateway closes the TCP flows that a new policy forbids, but knows nothing of openings. They
 * change only when the server restarts with other flags, and then it is enough to end: the gateway
 * ends with us, and the server starts both again.
 */
static void carry_over(const struct opening *former)
{
    struct opening *opening = find_opening(&former->range);
    struct error error;

    if (!opening) {
        error_set(&error, ERROR_FORBIDDEN, "a range that was in use has left --allow-private");
        dialer_fail(&error);
    }
    opening->is_used = true;
}

int rules_configure(const json_t *configuration, struct error *error)
{
    struct rules former = rules;

    rules = (struct rules){0};
    int result = parse(configuration, &rules, error);
    for (size_t i = 0; i < former.opening_count; i++) {
        if (former.openings[i].is_used)
            carry_over(&former.openings[i]);
    }
    policy_free(former.policy);
    free(former.openings);
    return result;
}

static struct outcome outcome_of_verdict(struct verdict verdict)
{
    return outcome_of(verdict.is_allowed ? DIAL_DONE : DIAL_DENIED, "%s", verdict.reason);
}

struct outcome rules_judge_target(const struct target *target)
{
    return outcome_of_verdict(
        target->port ? policy_judge_dial(rules.policy, target->host, target->port, target->is_udp)
                     : policy_judge_name(rules.policy, target->host));
}

static struct outcome guard(const struct address *address)
{
    const char *description = address_guard(address);
    struct address embedded;

    if (description)
        return outcome_of(DIAL_BLOCKED_ADDRESS, "it leads to %s", description);

    int is_local = route_is_local(routes, address);
    if (is_local == 0 && address_embedded_ipv4(address, &embedded))
        is_local = route_is_local(routes, &embedded);
    if (is_local < 0)
        return outcome_of(DIAL_FAILED, "cannot consult the routing table: %s", strerror(errno));
    return is_local
               ? outcome_of(DIAL_BLOCKED_ADDRESS, "it leads to one of the host's own addresses")
               : (struct outcome){DIAL_DONE};
}

struct outcome rules_judge_address(const struct target *target, const struct address *address)
{
    struct address literal;

    /* An address that was asked for as such has been judged as the target. */
    if (!address_parse(target->host, &literal)) {
        struct verdict verdict =
            policy_judge_resolved(rules.policy, target->host, address, target->port);

        if (!verdict.is_allowed)
            return outcome_of_verdict(verdict);
    }
    return find_opening_for(address) ? (struct outcome){DIAL_DONE} : guard(address);
}

void rules_note_connection(const struct address *address)
{
    struct opening *opening = find_opening_for(address);

    if (opening && !opening->is_used)
        opening->is_used = guard(address).code != DIAL_DONE;
}
