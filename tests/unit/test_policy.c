/* Reading a policy, and its verdicts. JSON is written with single quotes here. */
#include "seeded.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/policy.h"

#define EGRESS(action, lists) "'egress': {'default_action': '" action "', " lists "}"
#define ALLOWING(selectors) EGRESS("deny", "'allow': [" selectors "]")
#define DENYING(selectors) EGRESS("allow", "'deny': [" selectors "]")
#define NOTHING ALLOWING("")
#define API "'domain': 'api.example.com'"
#define BINDING(header, secret)                                                                    \
    "{'header_name': '" header "', 'credential_reference_id': '" secret "'}"
#define RULE(id, destination, methods, bindings)                                                   \
    "{'rule_id': '" id "', 'destination': {'exact_host': 'api.example.com'" destination "}, "      \
    "'supported_http_methods': [" methods "], 'credential_header_bindings': [" bindings "]}"
#define INJECTING(rules) NOTHING ", 'network_credential_rules': [" rules "]"

static json_t *document_of(const char *members)
{
    AUTO_FREE char *text = xprintf("{%s}", members);

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *document = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (!document)
        fail_msg("not JSON: %s", text);
    return document;
}

static struct policy *policy_of(const char *members)
{
    AUTO_JSON json_t *document = document_of(members);
    struct error error;
    struct policy *policy = policy_parse(document, &error);

    if (!policy)
        fail_msg("%s", error.message);
    return policy;
}

static void assert_normal_form(const char *members, const char *expected)
{
    AUTO_POLICY struct policy *policy = policy_of(members);
    AUTO_JSON json_t *normal = policy_to_json(policy);
    AUTO_JSON json_t *wanted = document_of(expected);

    if (!json_equal(normal, wanted))
        fail_msg("%s", json_dumps(normal, 0));
}

TEST(the_normal_form_is_complete_and_stable)
{
    static const char normal[] =
        "'version': 'v1', 'tls_interception': 'on', 'egress': {'default_action': 'deny', "
        "'allow': [{" API ", 'ports': [443, 22], 'methods': ['GET'], 'path_prefix': '/V1'}, "
        "{'wildcard_domain': '*.example.org'}], "
        "'deny': [{'ip': '203.0.113.9'}, {'cidr': '2001:db8::/32'}]}, "
        "'tls_interception_exemptions': [{" API ", 'ports': [8443]}], "
        "'network_credential_rules': [" RULE("r", "", "'PUT'", BINDING("x-key", "s")) "]";

    assert_normal_form(
        "'unknown': 1, 'tls_interception': null, 'egress': {'default_action': 'Deny ', "
        "'allow': [{'domain': ' API.example.com. ', 'ports': [443, 22.0, 443], "
        "'methods': ['get', 'GET'], 'path_prefix': '/V1'}, "
        "{'wildcard_domain': '*.Example.org', 'ip': null, 'ports': null}], "
        "'deny': [{'ip': ' ::ffff:203.0.113.9'}, {'cidr': '2001:DB8::1/32'}]}, "
        "'tls_interception_exemptions': [{" API ", 'port': 8443}], "
        "'network_credential_rules': [" RULE("r", ", 'port': 443", "'put'",
                                             BINDING("X-Key", "s")) "]",
        normal);
    assert_normal_form(normal, normal);
    assert_normal_form(
        "'egress': {'default_action': 'allow'}, 'tls_interception': 'off', "
        "'tls_interception_exemptions': [], 'network_credential_rules': []",
        "'version': 'v1', 'tls_interception': 'off', " EGRESS("allow", "'allow': [], 'deny': []"));
}

static void assert_refused(const char *members, const char *expected)
{
    AUTO_JSON json_t *document = document_of(members);
    struct error error;

    if (policy_parse(document, &error))
        fail_msg("%s is accepted", members);
    assert_int_equal(error.code, ERROR_INVALID);
    if (!strstr(error.message, expected))
        fail_msg("\"%s\" lacks \"%s\"", error.message, expected);
}

TEST(an_error_names_the_element_and_the_cause)
{
    // clang-format off
    static const char *const cases[][2] = {
        {"", "egress: is required"},
        {"'egress': []", "egress: must be an object"},
        {"'egress': {}", "egress.default_action: must be \"allow\" or \"deny\""},
        {"'egress': {'default_action': 'allow\\u0000'}", "egress.default_action: must be"},
        {EGRESS("allow", "'denny': []"), "egress: \"denny\" is not one of its members"},
        {EGRESS("deny", "'allow': {}"), "egress.allow: must be an array"},
        {NOTHING ", 'version': 'v2'", "version: must be \"v1\""},
        {NOTHING ", 'tls_interception': true", "tls_interception: must be \"on\" or \"off\""},
        {ALLOWING("'example.com'"), "egress.allow[0]: must be an object such as"},
        {ALLOWING("{" API "}, {}"), "egress.allow[1]: needs exactly one of"},
        {DENYING("{" API ", 'ip': '203.0.113.9'}"), "egress.deny[0]: needs exactly one of"},
        {ALLOWING("{" API ", 'port': 22}"), "\"port\" is not one of its members"},
        {ALLOWING("{'domain': 1}"), "allow[0].domain: must be a string"},
        {ALLOWING("{'domain': 'example.com\\u0000.org'}"), "domain: cannot hold a NUL"},
        {ALLOWING("{'domain': '0x7f.1'}"), "allow[0].domain: \"0x7f.1\" is not a host name"},
        {ALLOWING("{'domain': '*.example.com'}"), "only wildcard_domain takes"},
        {ALLOWING("{'wildcard_domain': 'example.com'}"), "must start with \"*.\""},
        {ALLOWING("{'ip': '203.0.113.0/24'}"), "ip: \"203.0.113.0/24\" is not an address"},
        {ALLOWING("{'cidr': '203.0.113.0/33'}"), "cidr: \"203.0.113.0/33\" is not a range"},
        {ALLOWING("{" API ", 'ports': []}"), "allow[0].ports: cannot be empty"},
        {ALLOWING("{" API ", 'ports': [1, 0]}"), "allow[0].ports[1]: must be a whole number"},
        {ALLOWING("{" API ", 'ports': [65536]}"), "ports[0]: must be a whole number"},
        {ALLOWING("{" API ", 'ports': [22.5]}"), "ports[0]: must be a whole number"},
        {ALLOWING("{" API ", 'ports': ['22']}"), "ports[0]: must be a whole number"},
        {DENYING("{" API ", 'methods': []}"), "deny[0].methods: cannot be empty"},
        {DENYING("{" API ", 'methods': ['*']}"), "methods[0]: must name one method"},
        {DENYING("{" API ", 'methods': ['GET, PUT']}"), "methods[0]: \"GET, PUT\" has a character"},
        {DENYING("{" API ", 'path_prefix': 'v1'}"), "deny[0].path_prefix: must start with /"},
        {DENYING("{" API ", 'path_prefix': '/v1/*'}"), "path_prefix: takes no wildcard"},
        {DENYING("{" API ", 'path_prefix': '/a%20b'}"), "path_prefix: cannot hold"},
        {DENYING("{" API ", 'path_prefix': '/a/../b'}"), "path_prefix: cannot hold an empty"},
        {DENYING("{" API ", 'path_prefix': '/a\\n'}"), "path_prefix: cannot hold a control"},
        {NOTHING ", 'tls_interception_exemptions': [{" API ", 'methods': ['GET']}]",
         "tls_interception_exemptions[0]: \"methods\" is not one of its members"},
        {INJECTING(RULE("r", "", "'GET'", BINDING("a", "s"))) ", 'tls_interception': 'off'",
         "network_credential_rules: need tls_interception"},
        {INJECTING(RULE("", "", "'GET'", BINDING("a", "s"))), "rules[0].rule_id: must be 1 to"},
        {INJECTING(RULE("r", "", "", BINDING("a", "s"))), "http_methods: cannot be empty"},
        {INJECTING(RULE("r", "", "'GET'", "")), "header_bindings: cannot be empty"},
        {INJECTING(RULE("r", ", 'port': 0", "'GET'", BINDING("a", "s"))), "destination.port: must"},
        {INJECTING(RULE("r", "", "'GET'", BINDING("Host", "s"))), "\"host\" is reserved"},
        {INJECTING(RULE("r", "", "'GET'", BINDING("x-space-a", "s"))), "is reserved"},
        {INJECTING(RULE("r", "", "'GET'", BINDING("a\\r\\nb", "s"))), "has a character"},
        {INJECTING(RULE("r", "", "'GET'", BINDING("a", "s") ", " BINDING("A", "t"))),
         "bindings[1].header_name: \"a\" appears twice"},
        {INJECTING(RULE("r", "", "'GET'", BINDING("a", "s")) ", "
                   RULE("r", "", "'PUT'", BINDING("a", "s"))), "rules[1]: an earlier rule has"},
    };
    // clang-format on

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static char *many_selectors(size_t count)
{
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = 0; i < count; i++)
        buffer_printf(&list, "%s{'domain': 'h%zu.example.com'}", i ? ", " : "", i);
    return xprintf(ALLOWING("%s"), buffer_text(&list));
}

static char *many_headers(size_t count)
{
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = 0; i < count; i++)
        buffer_printf(&list, "%s" RULE("r%zu", "", "'GET'", BINDING("h%zu", "s")), i ? ", " : "", i,
                      i);
    return xprintf(INJECTING("%s"), buffer_text(&list));
}

TEST(limits_hold_at_their_edge)
{
    AUTO_FREE char *selectors = many_selectors(POLICY_SELECTORS_MAX);
    AUTO_FREE char *too_many_selectors = many_selectors(POLICY_SELECTORS_MAX + 1);
    AUTO_FREE char *headers = many_headers(POLICY_HEADERS_MAX);
    AUTO_FREE char *too_many_headers = many_headers(POLICY_HEADERS_MAX + 1);
    AUTO_POLICY struct policy *wide = policy_of(selectors);
    AUTO_POLICY struct policy *injecting = policy_of(headers);
    struct policy_request request = {"api.example.com", 443, LITERAL("GET"), LITERAL("/")};
    struct policy_binding bindings[POLICY_HEADERS_MAX];

    assert_string_equal(policy_judge_name(wide, "h1023.example.com").rule, "allow[1023]");
    assert_int_equal(policy_find_bindings(injecting, &request, bindings), POLICY_HEADERS_MAX);
    assert_refused(too_many_selectors, "egress.allow: has 1025 entries; the limit is 1024");
    assert_refused(too_many_headers, "at most 32 different headers");
}

static char letter_of(struct verdict verdict)
{
    assert_int_equal(verdict.is_allowed, *verdict.reason == '\0');
    return (char)(!verdict.is_allowed ? '-' : verdict.must_inspect ? 'I' : 'P');
}

#define EXEMPT ", 'tls_interception_exemptions': [{" API ", 'ports': [443]}]"
#define OFF ", 'tls_interception': 'off'"
#define RANGE "'cidr': '203.0.113.0/24'"
#define ONLY_GET ", 'methods': ['GET']"

TEST(each_kind_of_flow_is_passed_inspected_or_refused)
{
    /* Letters for: resolving, dialling TCP, TLS, HTTP, other TCP, UDP. The rule is that for TLS. */
    // clang-format off
    static const struct {
        const char *policy;
        const char *host;
        uint16_t port;
        const char *letters;
        const char *rule;
    } cases[] = {
        {NOTHING, "api.example.com", 443, "------", "default"},
        {ALLOWING("{" API "}"), "API.example.com.", 443, "PPII--", "allow[0]"},
        {ALLOWING("{" API "}"), "api.example.com", 22, "PPII--", "allow[0]"},
        {ALLOWING("{" API "}"), "api.example.com", 0, "P-----", "default"},
        {ALLOWING("{" API "}"), "a.api.example.com", 443, "------", "default"},
        {ALLOWING("{" API "}"), "203.0.113.9", 443, "------", "default"},
        {ALLOWING("{" API ", 'ports': [22]}"), "api.example.com", 22, "PPIIPP", "allow[0]"},
        {ALLOWING("{" API ", 'ports': [22]}"), "api.example.com", 443, "P-----", "default"},
        {ALLOWING("{" API ", 'ports': [80, 443]}"), "api.example.com", 80, "PPII--", "allow[0]"},
        {ALLOWING("{" API ", 'ports': [80, 443]}"), "api.example.com", 443, "PPII--", "allow[0]"},
        {ALLOWING("{" API ", 'ports': [22]" ONLY_GET "}"), "api.example.com", 22, "PPII--", "allow[0]"},
        {ALLOWING("{" API "}, {" API ", 'ports': [22]" ONLY_GET "}"), "api.example.com", 22, "PPII--", "allow[0]"},
        {ALLOWING("{" API ONLY_GET "}, {" API ", 'ports': [22]}"), "api.example.com", 22, "PPIIPP", "allow[1]"},
        {ALLOWING("{" API "}") OFF, "api.example.com", 443, "PPPI--", "allow[0]"},
        {ALLOWING("{" API "}") EXEMPT, "api.example.com", 443, "PPPI--", "allow[0]"},
        {ALLOWING("{" API "}") EXEMPT, "api.example.com", 8443, "PPII--", "allow[0]"},
        {ALLOWING("{" API ONLY_GET "}") EXEMPT, "api.example.com", 443, "PP-I--", "allow[0]"},
        {NOTHING EXEMPT, "api.example.com", 443, "------", "default"},
        {ALLOWING("{" RANGE "}"), "203.0.113.9", 443, "PPPPPP", "allow[0]"},
        {ALLOWING("{" RANGE "}"), "64:ff9b::203.0.113.9", 443, "------", "default"},
        {ALLOWING("{" RANGE ONLY_GET "}"), "203.0.113.9", 443, "PPII--", "allow[0]"},
        {ALLOWING("{" RANGE ONLY_GET "}") OFF, "203.0.113.9", 443, "PP-I--", "allow[0]"},
        {ALLOWING("{'cidr': '0.0.0.0/0'}, {'cidr': '::/0'}"), "api.example.com", 443, "------", "default"},
        {DENYING(""), "api.example.com", 80, "PPIIPP", "default"},
        {DENYING(""), "203.0.113.9", 443, "PPPPPP", "default"},
        {DENYING(""), "2130706433", 443, "------", "default"},
        {DENYING("{" RANGE "}, {" API "}"), "api.example.com", 443, "------", "deny[1]"},
        {DENYING("{" RANGE "}"), "::ffff:203.0.113.9", 443, "------", "deny[0]"},
        {DENYING("{" RANGE "}"), "64:ff9b::203.0.113.9", 443, "------", "deny[0]"},
        {DENYING("{" API ", 'ports': [22]}"), "api.example.com", 22, "P-----", "deny[0]"},
        {DENYING("{" API ", 'ports': [22]}"), "api.example.com", 23, "PPIIPP", "default"},
        {DENYING("{" API ONLY_GET "}"), "api.example.com", 443, "PPII--", "default"},
        {DENYING("{" API ONLY_GET "}") OFF, "api.example.com", 443, "PP-I--", "deny[0]"},
        {DENYING("{" RANGE ONLY_GET "}"), "203.0.113.9", 443, "PPII--", "default"},
        {EGRESS("deny", "'allow': [{" API "}], 'deny': [{'wildcard_domain': '*.example.com'}]"),
         "api.example.com", 443, "------", "deny[0]"},
        {NULL, "api.example.com", 443, "------", "default"},
    };
    // clang-format on

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY struct policy *policy = cases[i].policy ? policy_of(cases[i].policy) : NULL;
        const char *host = cases[i].host;
        uint16_t port = cases[i].port;
        struct verdict tls = policy_judge_flow(policy, host, port, FLOW_TLS);
        char letters[] = {
            letter_of(policy_judge_name(policy, host)),
            letter_of(policy_judge_dial(policy, host, port, false)),
            letter_of(tls),
            letter_of(policy_judge_flow(policy, host, port, FLOW_HTTP)),
            letter_of(policy_judge_flow(policy, host, port, FLOW_OTHER)),
            letter_of(policy_judge_dial(policy, host, port, true)),
            '\0',
        };

        if (!text_equal(letters, cases[i].letters) || !text_equal(tls.rule, cases[i].rule))
            fail_msg("%s:%u under %s gives %s by %s", host, port, cases[i].policy, letters,
                     tls.rule);
    }
}

TEST(address_denies_apply_to_what_a_name_resolves_to)
{
    AUTO_POLICY struct policy *policy =
        policy_of(EGRESS("deny", "'deny': [{'ip': '203.0.113.1'}, "
                                 "{'ip': '203.0.113.2', 'ports': [22]}, "
                                 "{'ip': '203.0.113.3'" ONLY_GET "}]"));
    static const struct {
        const char *address;
        uint16_t port;
        const char *denied_by;
    } cases[] = {
        {"203.0.113.1", 0, "deny[0]"},
        {"64:ff9b::203.0.113.1", 443, "deny[0]"},
        {"203.0.113.2", 22, "deny[1]"},
        {"203.0.113.2", 443},
        {"203.0.113.2", 0},
        {"203.0.113.3", 443, "deny[2]"},
        {"203.0.113.4", 443},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct address address;

        assert_true(address_parse(cases[i].address, &address));
        struct verdict verdict =
            policy_judge_resolved(policy, "a.example.com", &address, cases[i].port);
        assert_int_equal(verdict.is_allowed, !cases[i].denied_by);
        assert_string_equal(verdict.rule, cases[i].denied_by ?: "default");
        assert_false(
            policy_judge_resolved(NULL, "a.example.com", &address, cases[i].port).is_allowed);
    }
}

TEST(a_request_needs_one_rule_that_matches_all_of_it)
{
    AUTO_POLICY struct policy *policy =
        policy_of(EGRESS("deny", "'allow': [{" API ONLY_GET ", 'path_prefix': '/read'}, "
                                 "{" API ", 'ports': [443], 'path_prefix': '/all'}], "
                                 "'deny': [{" API ", 'methods': ['DELETE']}, "
                                 "{" API ", 'path_prefix': '/all/admin'}]"));
    static const struct {
        uint16_t port;
        const char *method;
        const char *path;
        const char *rule;
    } cases[] = {
        {443, "GET", "/read/a?b", "allow[0]"},   {80, "GET", "/read", "allow[0]"},
        {443, "POST", "/read", "default"},       {443, "get", "/read", "default"},
        {443, "GETS", "/read", "default"},       {443, "GET", "/reader", "default"},
        {443, "POST", "/all", "allow[1]"},       {80, "POST", "/all", "default"},
        {443, "DELETE", "/all", "deny[0]"},      {443, "delete", "/all", "deny[0]"},
        {443, "GET", "/all/%41dmin", "deny[1]"}, {443, "GET", "/read/../x", "deny[1]"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct verdict verdict =
            policy_judge_request(policy, &(struct policy_request){"api.example.com", cases[i].port,
                                                                  span_of_text(cases[i].method),
                                                                  span_of_text(cases[i].path)});

        assert_string_equal(verdict.rule, cases[i].rule);
        assert_int_equal(letter_of(verdict), text_after(cases[i].rule, "allow") ? 'P' : '-');
    }
}

TEST(each_header_is_bound_by_the_first_rule_that_matches)
{
    // clang-format off
    AUTO_POLICY struct policy *policy = policy_of(INJECTING(
        RULE("narrow", ", 'path_prefix': '/v1'", "'GET', 'DELETE'", BINDING("a", "1")) ", "
        RULE("wide", "", "'GET'", BINDING("a", "2") ", " BINDING("b", "3")) ", "
        RULE("port", ", 'port': 8443", "'GET'", BINDING("c", "4"))));
    // clang-format on
    const struct {
        struct policy_request request;
        const char *expected;
    } cases[] = {
        {{"api.example.com", 443, LITERAL("GET"), LITERAL("/v1/a%2fb")}, "narrow:a=1 wide:b=3 "},
        {{"api.example.com", 443, LITERAL("GET"), LITERAL("/v1/..")}, "wide:a=2 wide:b=3 "},
        {{"api.example.com", 443, LITERAL("DELETE"), LITERAL("/v1")}, "narrow:a=1 "},
        {{"api.example.com", 443, LITERAL("DELETE"), LITERAL("/v2")}, ""},
        {{"api.example.com", 8443, LITERAL("GET"), LITERAL("/v1")}, "port:c=4 "},
        {{"a.api.example.com", 443, LITERAL("GET"), LITERAL("/v1")}, ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct policy_binding bindings[POLICY_HEADERS_MAX];
        size_t count = policy_find_bindings(policy, &cases[i].request, bindings);
        AUTO_BUFFER struct buffer found = {0};

        for (size_t j = 0; j < count; j++)
            buffer_printf(&found, "%s:%s=%s ", bindings[j].rule_id, bindings[j].header_name,
                          bindings[j].secret_id);
        assert_string_equal(buffer_text(&found), cases[i].expected);
        assert_false(policy_judge_request(policy, &cases[i].request).is_allowed);
    }
}

TEST(only_exact_allowed_names_are_listed)
{
    AUTO_POLICY struct policy *policy =
        policy_of(ALLOWING("{" RANGE "}, {'wildcard_domain': '*.example.org'}, {" API "}"));

    assert_string_equal(policy_allowed_name(policy, 0), "api.example.com");
    assert_null(policy_allowed_name(policy, 1));
}

static bool may_resolve(const struct policy *policy, const char *name, const char *text)
{
    struct address address;

    assert_true(address_parse(text, &address));
    return policy_judge_resolved(policy, name, &address, 443).is_allowed;
}

TEST(with_precedence_an_allow_beats_a_deny)
{
    AUTO_POLICY struct policy *policy =
        policy_of(EGRESS("allow", "'precedence': 'allow', 'deny': [{'cidr': '203.0.113.0/24'}, "
                                  "{'wildcard_domain': '*.example.com'}], "
                                  "'allow': [{'ip': '203.0.113.9', 'ports': [443]}, {" API "}]"));

    assert_true(policy_judge_dial(policy, "203.0.113.9", 443, false).is_allowed);
    assert_false(policy_judge_dial(policy, "203.0.113.9", 22, false).is_allowed);
    assert_false(policy_judge_dial(policy, "203.0.113.8", 443, false).is_allowed);
    assert_true(policy_judge_name(policy, "api.example.com").is_allowed);
    assert_false(policy_judge_name(policy, "www.example.com").is_allowed);
    assert_true(may_resolve(policy, "api.example.com", "203.0.113.8"));
    assert_true(may_resolve(policy, "example.org", "203.0.113.9"));
    assert_false(may_resolve(policy, "example.org", "203.0.113.8"));
}

static struct policy *policy_under(const char *members, const char *ceiling_members)
{
    AUTO_JSON json_t *document = document_of(members);
    AUTO_JSON json_t *ceiling = document_of(ceiling_members);
    struct error error;

    return policy_parse_under(document, ceiling, &error);
}

/* Whatever a flow is, if it passes under a ceiling, each alone would let it pass no less seen. */
static void assert_within_both(const char *members, const char *ceiling_members, const char *host,
                               uint16_t port)
{
    AUTO_POLICY struct policy *both = policy_under(members, ceiling_members);
    AUTO_POLICY struct policy *own = policy_of(members);
    AUTO_POLICY struct policy *ceiling = policy_of(ceiling_members);
    struct policy_request request = {host, port, LITERAL("POST"), LITERAL("/")};

#define ASSERT_BOTH(judge, ...)                                                                    \
    assert_int_equal(judge(both, __VA_ARGS__).is_allowed,                                          \
                     judge(own, __VA_ARGS__).is_allowed &&judge(ceiling, __VA_ARGS__).is_allowed)
    ASSERT_BOTH(policy_judge_name, host);
    ASSERT_BOTH(policy_judge_dial, host, port, false);
    ASSERT_BOTH(policy_judge_dial, host, port, true);
    ASSERT_BOTH(policy_judge_request, &request);
    assert_int_equal(may_resolve(both, host, "203.0.113.9"),
                     may_resolve(own, host, "203.0.113.9") &&
                         may_resolve(ceiling, host, "203.0.113.9"));
    for (enum flow_protocol protocol = FLOW_TLS; protocol <= FLOW_OTHER; protocol++) {
        struct verdict flow = policy_judge_flow(both, host, port, protocol);

        ASSERT_BOTH(policy_judge_flow, host, port, protocol);
        assert_int_equal(flow.must_inspect,
                         flow.is_allowed &&
                             (policy_judge_flow(own, host, port, protocol).must_inspect ||
                              policy_judge_flow(ceiling, host, port, protocol).must_inspect));
    }
}

TEST(no_policy_widens_a_ceiling)
{
    static const char *const policies[] = {
        NOTHING,
        DENYING(""),
        DENYING("") ", 'tls_interception': 'off'",
        DENYING("{" RANGE "}"),
        DENYING("{" API ONLY_GET "}"),
        ALLOWING("{" API "}"),
        ALLOWING("{" API "}") ", 'tls_interception_exemptions': [{" API "}]",
        ALLOWING("{" API ONLY_GET "}, {" RANGE ", 'ports': [22]}"),
        EGRESS("allow", "'precedence': 'allow', 'allow': [{" API "}, {" RANGE "}]"),
    };
    static const char *const hosts[] = {"api.example.com", "example.org", "203.0.113.9"};

    for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(policies); j++) {
            for (size_t k = 0; k < 2 * ARRAY_SIZE(hosts); k++)
                assert_within_both(policies[i], policies[j], hosts[k / 2], k % 2 ? 22 : 443);
        }
    }
}

TEST(a_ceiling_is_named_where_it_decides)
{
    AUTO_POLICY struct policy *policy =
        policy_under(DENYING("{'domain': 'example.org'}"), ALLOWING("{" API "}"));

    assert_string_equal(policy_judge_name(policy, "example.org").rule, CEILING_RULE);
    assert_string_equal(policy_judge_name(policy, "api.example.com").rule, CEILING_RULE);
    assert_null(policy_under(NOTHING, NOTHING ", 'header_rules': []"));
    assert_null(policy_under(NOTHING, NOTHING ", 'tls_intercept': 'off'"));
}

TEST(a_header_rule_cannot_break_or_reroute_a_request)
{
    static const char *const cases[][2] = {
        {"'Content_Length': [{'text': '0'}]", "is reserved"},
        {"'X-Forwarded-Host': [{'text': 'example.org'}]", "another host, path or method"},
        {"'X-HTTP-Method-Override': [{'text': 'PUT'}]", "another host, path or method"},
        {"'A: b': [{'text': 'c'}]", "a character that HTTP does not allow"},
        {"'A': [{'text': 'b\\r\\nHost: c'}]",
         "header_rules[0].headers.A[0].text: cannot hold a line break"},
        {"'A': [{'text': 'b'}], 'a': [{'text': 'c'}]", "appears twice"},
        {"'A': [{'text': 'b', 'secret': 'c'}]", "exactly one of"},
        {"'A': [{'text': null}]", "is required"},
        {"'A': []", "cannot be empty"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *members =
            xprintf(NOTHING ", 'header_rules': [{" API ", 'headers': {%s}}]", cases[i][0]);
        AUTO_JSON json_t *document = document_of(members);
        struct error error;

        assert_null(policy_parse(document, &error));
        if (!strstr(error.message, cases[i][1]))
            fail_msg("%s", error.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_normal_form_is_complete_and_stable),
        cmocka_unit_test(an_error_names_the_element_and_the_cause),
        cmocka_unit_test(limits_hold_at_their_edge),
        cmocka_unit_test(each_kind_of_flow_is_passed_inspected_or_refused),
        cmocka_unit_test(address_denies_apply_to_what_a_name_resolves_to),
        cmocka_unit_test(a_request_needs_one_rule_that_matches_all_of_it),
        cmocka_unit_test(each_header_is_bound_by_the_first_rule_that_matches),
        cmocka_unit_test(only_exact_allowed_names_are_listed),
        cmocka_unit_test(with_precedence_an_allow_beats_a_deny),
        cmocka_unit_test(no_policy_widens_a_ceiling),
        cmocka_unit_test(a_ceiling_is_named_where_it_decides),
        cmocka_unit_test(a_header_rule_cannot_break_or_reroute_a_request),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
