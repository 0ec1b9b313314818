#include "base/memory.h"
#include "gateway/credentials.h"
#include "proto/policy.h"
#include "seeded.h"

#define HOST "api.example.com"
#define START_MS INT64_C(1800000000000)

static struct credentials *credentials;
static struct policy *policy;
static struct injection injection;

/* `changes` are members in JSON, which override those of the secret "demo". */
static int configure(const char *changes)
{
    AUTO_FREE char *text =
        xprintf("[{\"id\": \"d\", \"name\": \"demo\", \"placeholder\": \"DEMO\", \"value\": "
                "\"first-value\","
                "  \"hosts\": [\"" HOST "\", \"*.example.org\"], \"former_values\": [] %s%s},"
                " {\"id\": \"o\", \"name\": \"other\", \"placeholder\": \"OTHER\", \"value\": "
                "\"other-value\","
                "  \"hosts\": [\"other.example.com\"]}]",
                *changes ? "," : "", changes);
    AUTO_JSON json_t *secrets = json_loads(text, 0, NULL);
    struct error error;

    assert_non_null(secrets);
    int result = credentials_configure(credentials, secrets, &error);
    assert_string_equal(json_string_value(json_object_get(json_array_get(secrets, 1), "value")),
                        "");
    return result;
}

static int set_up(UNUSED void **state)
{
    AUTO_JSON json_t *document =
        json_loads("{\"egress\": {\"default_action\": \"allow\"}, \"network_credential_rules\": [{"
                   "  \"rule_id\": \"billing\", \"supported_http_methods\": [\"DELETE\"],"
                   "  \"destination\": {\"exact_host\": \"" HOST "\", \"path_prefix\": \"/v1\"},"
                   "  \"credential_header_bindings\":"
                   "    [{\"header_name\": \"X-Key\", \"credential_reference_id\": \"d\"}]}]}",
                   0, NULL);
    struct error error;

    credentials = credentials_new();
    policy = policy_parse(document, &error);
    return policy ? configure("") : -1;
}

static int tear_down(UNUSED void **state)
{
    injection_release(&injection);
    credentials_free(credentials);
    policy_free(policy);
    return 0;
}

/* The fields that would be sent, or the status of the refusal. */
static void assert_sent(struct credential_request request, int64_t elapsed_ms, const char *expected)
{
    AUTO_BUFFER struct buffer sent = {0};

    injection_release(&injection);
    credentials_inject(credentials, policy, &request, START_MS + elapsed_ms, &injection);
    if (injection.refusal_status)
        buffer_printf(&sent, "%d", injection.refusal_status);
    for (size_t i = 0; i < injection.field_count; i++)
        buffer_printf(&sent, "%s=%s;", injection.fields[i].name, injection.fields[i].value);
    assert_string_equal(buffer_text(&sent), expected);
}

#define FIELDS(...) ((const struct http_field[]){__VA_ARGS__})
#define REQUEST(host, method, target, ...)                                                         \
    ((struct credential_request){host, 443, true, method, target, FIELDS(__VA_ARGS__),             \
                                 ARRAY_SIZE(FIELDS(__VA_ARGS__))})
#define GET(host, ...) REQUEST(host, "GET", "/", __VA_ARGS__)

static void assert_event(enum audit_decision decision, const char *rule)
{
    assert_int_equal(injection.event_count, 1);
    assert_int_equal(injection.events[0].decision, decision);
    assert_string_equal(injection.events[0].secret, "demo");
    assert_string_equal(injection.events[0].rule, rule);
    assert_int_equal(injection.has_secret, decision == AUDIT_INJECT);
}

static bool is_scrubbed(const char *host, const char *value)
{
    const struct scrubber *scrubber = credentials_scrubber(credentials, host);
    AUTO_FREE char *copy = xstrdup(value);

    return scrubber && scrub_in_place(scrubber, copy, strlen(copy));
}

TEST(a_placeholder_is_replaced_only_for_its_hosts_over_verified_tls)
{
    struct credential_request request = GET(HOST, {"A", "Bearer DEMO"}, {"B", "OTHER,DEMO,DEMO"});

    assert_sent(request, 0, "A=Bearer first-value;B=OTHER,first-value,first-value;");
    assert_event(AUDIT_INJECT, "placeholder");
    assert_sent(GET("a.b.example.org", {"A", "DEMO"}), 0, "A=first-value;");
    assert_sent(GET("example.org", {"A", "DEMO"}), 0, "A=DEMO;");
    assert_sent(GET(HOST ".example.net", {"A", "DEMO"}), 0, "A=DEMO;");
    assert_sent(GET(HOST, {"Upgrade", "DEMO"}, {"DEMO", ""}), 0, "Upgrade=DEMO;DEMO=;");
    request.is_verified_tls = false;
    assert_sent(request, 0, "A=Bearer DEMO;B=OTHER,DEMO,DEMO;");
    assert_int_equal(injection.event_count, 0);
}

TEST(basic_credentials_are_rebuilt_and_their_echo_is_scrubbed)
{
    /* git:DEMO, git:first-value and git:OTHER */
    assert_sent(GET(HOST, {"A", "basic  Z2l0OkRFTU8="}), 0, "A=Basic Z2l0OmZpcnN0LXZhbHVl;");
    assert_true(is_scrubbed(HOST, injection.fields[0].value));
    assert_sent(GET(HOST, {"A", "Basic Z2l0Ok9USEVS"}, {"B", "Basic ="}, {"C", "Basic "}), 0,
                "A=Basic Z2l0Ok9USEVS;B=Basic =;C=Basic ;");
}

TEST(a_rule_sets_its_field_in_place_of_the_guests)
{
    struct credential_request request =
        REQUEST(HOST, "DELETE", "/v1/x?y", {"X-KEY", "1"}, {"A", "2"}, {"x-key", "3"});

    assert_sent(request, 0, "A=2;x-key=first-value;");
    assert_event(AUDIT_INJECT, "billing");
    assert_sent(REQUEST(HOST, "DELETE", "/v2", {"A", "2"}), 0, "A=2;");
    request.is_verified_tls = false;
    assert_sent(request, 0, "X-KEY=1;A=2;x-key=3;");

    request.is_verified_tls = true;
    configure("\"hosts\": [\"moved.example.com\"]");
    assert_sent(request, 0, "403");
    assert_non_null(strstr(injection.refusal, "not bound"));
}

TEST(expiry_and_deletion_refuse_the_request)
{
    configure("\"expires_ms\": 1800000001000");
    assert_sent(GET(HOST, {"A", "DEMO"}), 999, "A=first-value;");
    assert_sent(GET(HOST, {"A", "DEMO"}), 1000, "403");
    assert_non_null(strstr(injection.refusal, "expired"));
    assert_event(AUDIT_DENY, "placeholder");

    configure("\"value\": null");
    assert_sent(GET(HOST, {"A", "DEMO"}), 0, "403");
    assert_non_null(strstr(injection.refusal, "deleted"));
    assert_sent(GET(HOST, {"A", "none"}), 0, "A=none;");
}

TEST(the_rate_limit_holds_for_any_minute_and_across_configurations)
{
    struct credential_request request = GET(HOST, {"A", "DEMO"}, {"B", "DEMO"});
    const char *injected = "A=first-value;B=first-value;";

    configure("\"per_minute\": 2");
    assert_sent(request, 999, injected);
    assert_sent(request, 30000, injected);
    configure("\"per_minute\": 2");
    assert_sent(request, 31000, "429");
    assert_int_equal(injection.retry_after_seconds, 30);
    assert_sent(request, 60998, "429");
    assert_sent(request, 61000, injected);
    /* The clock is set back by an hour. */
    assert_sent(request, -3600000, "429");
    assert_sent(request, -3600000 + 30000, injected);
}

TEST(a_request_cannot_grow_without_bound)
{
    AUTO_BUFFER struct buffer value = {0};

    for (int i = 0; i <= INJECTION_REPLACEMENTS_MAX; i++)
        buffer_printf(&value, "DEMO");
    assert_sent(GET(HOST, {"A", buffer_text(&value)}), 0, "400");
}

TEST(what_was_once_injected_stays_scrubbed)
{
    configure("\"value\": \"second-value\", \"former_values\": [\"zeroth-value\"],"
              "\"hosts\": [\"moved.example.com\"]");
    assert_sent(GET("moved.example.com", {"A", "DEMO"}), 0, "A=second-value;");
    assert_true(is_scrubbed(HOST, "first-value"));
    assert_true(is_scrubbed("moved.example.com", "zeroth-value"));
    assert_true(is_scrubbed("other.example.com", "second-value"));
    assert_null(credentials_scrubber(credentials, "example.com"));
}

TEST(an_unusable_configuration_injects_nothing)
{
    static const char *const changes[] = {"\"value\": \"a\\r\\nb: c\"", "\"value\": 1",
                                          "\"id\": \"\"", "\"hosts\": [1]",
                                          "\"former_values\": [\"\"]"};

    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        assert_int_equal(configure(""), 0);
        assert_int_equal(configure(changes[i]), -1);
        assert_sent(GET("other.example.com", {"A", "OTHER"}), 0, "A=OTHER;");
        assert_sent(REQUEST(HOST, "DELETE", "/v1", {"A", "1"}), 0, "403");
    }
}

/* `rules` is JSON with single quotes. */
static void use_header_rules(const char *rules)
{
    AUTO_FREE char *text =
        xprintf("{'egress': {'default_action': 'allow'}, 'header_rules': [%s]}", rules);
    struct error error;

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';

    AUTO_JSON json_t *document = json_loads(text, 0, NULL);
    policy_free(policy);
    policy = policy_parse(document, &error);
    assert_non_null(policy);
    credentials_note_policy(credentials, policy);
}

TEST(a_header_rule_joins_its_parts_and_keeps_credentials_off_plain_http)
{
    struct credential_request request =
        GET("a.example.org", {"x-plain", "mine"}, {"X-Mixed", "mine"});

    use_header_rules(
        "{'domain': 'a.example.org', 'headers': {'X-Plain': [{'text': ' a-long-text '}], "
        "'X-Mixed': [{'text': 'a='}, {'secret': 'd'}, {'text': ';b='}, {'secret': 'd'}], "
        "'Api-Key': [{'text': 'spelt-out-key'}]}}, "
        "{'wildcard_domain': '*.example.org', 'headers': {'x-plain': [{'text': 'wide'}], "
        "'X-Other': [{'text': 'wide'}]}}");
    assert_sent(request, 0,
                "X-Plain=a-long-text;X-Mixed=a=first-value;b=first-value;Api-Key=spelt-out-key;");
    assert_int_equal(injection.event_count, 2);
    assert_string_equal(injection.events[0].rule, "header_rules[0]");
    assert_string_equal(injection.events[1].secret, "Api-Key");
    assert_true(is_scrubbed("a.example.org", "spelt-out-key"));
    assert_false(is_scrubbed("a.example.org", "a-long-text"));

    request.is_echoed = true;
    assert_sent(request, 0, "x-plain=mine;X-Mixed=mine;");
    request.is_echoed = request.is_verified_tls = false;
    assert_sent(request, 0, "X-Mixed=mine;X-Plain=a-long-text;");
    assert_sent(GET("b.example.org", {"A", "b"}), 0, "A=b;x-plain=wide;X-Other=wide;");
    assert_sent(GET("example.org", {"A", "b"}), 0, "A=b;");
}

TEST(a_header_rule_that_cannot_be_filled_sends_nothing)
{
    static const char *const parts[] = {"'secret': 'o'", "'secret': 'gone'", "'sealed': 'v1:AAAA'"};

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        AUTO_FREE char *rule =
            xprintf("{'domain': '" HOST "', 'headers': {'A': [{'secret': 'd'}, {%s}]}}", parts[i]);

        use_header_rules(rule);
        assert_sent(GET(HOST, {"B", "c"}), 0, "403");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            a_placeholder_is_replaced_only_for_its_hosts_over_verified_tls, set_up, tear_down),
        cmocka_unit_test_setup_teardown(basic_credentials_are_rebuilt_and_their_echo_is_scrubbed,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_rule_sets_its_field_in_place_of_the_guests, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(expiry_and_deletion_refuse_the_request, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            the_rate_limit_holds_for_any_minute_and_across_configurations, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_request_cannot_grow_without_bound, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_was_once_injected_stays_scrubbed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_unusable_configuration_injects_nothing, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_header_rule_joins_its_parts_and_keeps_credentials_off_plain_http, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_header_rule_that_cannot_be_filled_sends_nothing, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
