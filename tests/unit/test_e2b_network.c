/* E2B's network rules as policies, and back. JSON is written with single quotes here. */
#include "seeded.h"

#include "api/e2b/network_fields.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/policy.h"
#include "quoted_json.h"

#define DENY_ALL "'denyOut': ['0.0.0.0/0']"
#define SETTING(headers) "[{'transform': {'headers': {" headers "}}}]"
#define API_RULE(headers) "'rules': {'api.example.com': " SETTING(headers) "}"

static struct error error;

static json_t *draft_of(const char *members, enum e2b_network_body kind)
{
    AUTO_JSON json_t *body = object_of(members);
    json_t *draft;

    if (e2b_network_to_draft(body, kind, &draft, &error) < 0)
        fail_msg("%s", error.message);
    return draft;
}

/* As the dialer decides: by the host, and for a name also by its address. */
static bool reaches(const struct policy *policy, const char *host, const char *resolved)
{
    struct address address;

    assert_true(address_parse(resolved ?: host, &address));
    return policy_judge_dial(policy, host, 443, false).is_allowed && !address_guard(&address) &&
           (!resolved || policy_judge_resolved(policy, host, &address, 443).is_allowed);
}

TEST(all_is_allowed_unless_denied_and_allow_beats_deny)
{
    static const char *const probes[][2] = {
        {"203.0.113.9"},
        {"203.0.113.8"},
        {"198.51.100.1"},
        {"api.example.com", "203.0.113.9"},
        {"a.example.org", "203.0.113.8"},
        {"example.net", "2001:db8::1"},
    };
    static const char *const cases[][2] = {
        {"", "++++++"},
        {"'allowOut': ['203.0.113.9'], 'denyOut': null", "++++++"},
        {"'allow_internet_access': false", "------"},
        {DENY_ALL, "------"},
        {"'denyOut': ['128.0.0.0/1', '64.0.0.0/2', '0.0.0.0/2']", "------"},
        {"'denyOut': ['203.0.113.0/24']", "--+--+"},
        {"'denyOut': ['203.0.113.0/24'], 'allowOut': ['203.0.113.9']", "+-++-+"},
        {DENY_ALL ", 'allowOut': ['203.0.113.9']", "+-----"},
        {DENY_ALL ", 'allowOut': ['API.example.com', '*.example.org']", "---++-"},
        {"'allow_internet_access': false, 'allowOut': ['api.example.com']", "---+--"},
        {DENY_ALL ", 'allowOut': ['0.0.0.0/0']", "++++++"},
        {DENY_ALL ", " API_RULE("'A': 'b'"), "------"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_JSON json_t *draft = draft_of(cases[i][0], E2B_NETWORK_OF_UPDATE);
        AUTO_POLICY struct policy *policy = draft ? policy_parse(draft, &error) : NULL;
        char reached[ARRAY_SIZE(probes) + 1] = "";

        for (size_t j = 0; j < ARRAY_SIZE(probes); j++)
            reached[j] = reaches(policy, probes[j][0], probes[j][1]) ? '+' : '-';
        if (!text_equal(reached, cases[i][1]))
            fail_msg("%s reaches %s", cases[i][0], reached);
    }
}

static void assert_shown(const char *body, const char *expected)
{
    AUTO_JSON json_t *draft = draft_of(body, E2B_NETWORK_OF_CREATE);
    AUTO_JSON json_t *wanted = object_of(expected);
    AUTO_JSON json_t *detail = json_object();

    e2b_network_from_draft(draft, detail);
    if (!json_equal(detail, wanted))
        fail_msg("%s", json_dumps(detail, 0));
}

TEST(what_was_given_is_shown)
{
#define GIVEN                                                                                      \
    "'network': {" DENY_ALL ", 'allowOut': ['203.0.113.9', '198.51.100.0/24', '*.example.org'], "  \
    "'rules': {'example.org': [], 'api.example.com': " SETTING(                                    \
        "'X-Empty': '', 'X-Shell': '${HOME}', "                                                    \
        "'X-Mixed': '$${e2b.secrets.a}:${e2b.secrets.b}${airlock.sealed.c}}'") "}}"
    assert_shown(GIVEN, GIVEN ", 'allowInternetAccess': false");
    assert_shown("'network': {'allowPublicTraffic': false, 'egressProxy': null, 'dnsServers': []}",
                 "'network': {}, 'allowInternetAccess': true");
    assert_shown("'allow_internet_access': false", "'network': {}, 'allowInternetAccess': false");
}

TEST(only_the_most_specific_host_sets_headers_and_its_last_rule_wins)
{
    // clang-format off
    AUTO_JSON json_t *draft = draft_of("'rules': {"
        "'*.example.com': " SETTING("'B': 'wide'") ", "
        "'*.api.example.com': " SETTING("'C': 'narrow'") ", "
        "'spared.example.com': [], "
        "'v1.api.example.com': [{'transform': {'headers': {'a': 'first'}}}, {}, "
                               "{'transform': {'headers': {'A': 'last'}}}]}", E2B_NETWORK_OF_UPDATE);
    // clang-format on
    static const char *const cases[][2] = {
        {"v1.api.example.com", "last"},
        {"a.v2.api.example.com", "narrow"},
        {"api.example.com", "wide"},
        {"spared.example.com"},
        {"example.com"},
    };
    AUTO_POLICY struct policy *policy = policy_parse(draft, &error);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct policy_request request = {cases[i][0], 443, LITERAL("GET"), LITERAL("/")};
        struct policy_binding bindings[POLICY_HEADERS_MAX];

        assert_int_equal(policy_find_bindings(policy, &request, bindings), cases[i][1] != NULL);
        if (cases[i][1])
            assert_string_equal(
                json_string_value(json_object_get(json_array_get(bindings[0].parts, 0), "text")),
                cases[i][1]);
    }
}

TEST(a_refusal_names_its_cause_and_never_a_value)
{
    static const char *const cases[][2] = {
        {"'allowOut': ['api.example.com']", "`denyOut` must hold 0.0.0.0/0"},
        {"'allowOut': ['203.0.113.0/33']", "`allowOut[0]` must be a domain, an address or a range"},
        {DENY_ALL ", 'allowOut': ['a.example.com', 'a.example.com:443']", "`allowOut[1]`: "},
        {"'denyOut': ['api.example.com']", "`denyOut[0]` must be an address or a range"},
        {"'denyOut': '0.0.0.0/0'", "must be an array"},
        {"'dnsServers': ['203.0.113.53']", "does not support `dnsServers`"},
        {"'denyout': ['0.0.0.0/0']", "does not support `denyout`"},
        {"'allowPublicTraffic': false", "does not support `allowPublicTraffic` in an update"},
        {"'egressProxy': {'address': 'example.com:1080', 'password': 'hunter2'}",
         "does not support `egressProxy`"},
        {API_RULE("'A': 'hunter2 ${e2b.identity.tokens.aws}'"),
         "does not support workload identity"},
        {API_RULE("'A': 'hunter2 ${e2b.secret.a}'"), "a placeholder is written"},
        {API_RULE("'A': '${e2b.secrets.hunter2'"), "a placeholder is written"},
        {API_RULE("'A': 'hunter2\\r\\nB: c'"), "line break"},
        {API_RULE("'A': 1"), "must be a string"},
        {API_RULE("'Host': 'hunter2'"), "is reserved"},
        {"'rules': {'203.0.113.9': []}", "is not a host name"},
        {"'rules': {'example.org': [], 'Example.org': []}", "listed twice"},
        {"'rules': {'example.org': [{'match': {'path': '/v1'}}]}",
         "does not support `match` in a rule"},
        {"'rules': {'example.org': [{'transform': {'body': 'hunter2'}}]}",
         "does not support `body`"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_JSON json_t *body = object_of(cases[i][0]);
        json_t *draft;

        assert_int_equal(e2b_network_to_draft(body, E2B_NETWORK_OF_UPDATE, &draft, &error), -1);
        if (!strstr(error.message, cases[i][1]) || strstr(error.message, "hunter2"))
            fail_msg("%s", error.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_is_allowed_unless_denied_and_allow_beats_deny),
        cmocka_unit_test(what_was_given_is_shown),
        cmocka_unit_test(only_the_most_specific_host_sets_headers_and_its_last_rule_wins),
        cmocka_unit_test(a_refusal_names_its_cause_and_never_a_value),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
