/* What E2B's control plane reads from clients: ids, hosts, filters and new sandboxes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "api/e2b/id.h"
#include "api/e2b/list_filter.h"
#include "api/e2b/sandbox_fields.h"
#include "base/memory.h"

#define ID "0123456789abcdef0123456789abcdef"

static void an_id_has_one_native_twin(UNUSED void **state)
{
    char native_id[ID_SIZE];
    char id[E2B_ID_SIZE];

    assert_true(e2b_id_parse("0123456789ABCDEF0123456789abcdef", "sbx_", native_id));
    assert_string_equal(native_id, "sbx_01234567-89ab-cdef-0123-456789abcdef");
    e2b_id_of(native_id, id);
    assert_string_equal(id, ID);
    assert_false(e2b_id_parse(ID "0", "sbx_", native_id));
    assert_false(e2b_id_parse(ID "-", "sbx_", native_id));
    assert_false(e2b_id_parse(&ID[1], "sbx_", native_id));
}

static void a_host_names_a_port_and_a_sandbox(UNUSED void **state)
{
    char id[E2B_ID_SIZE];
    uint16_t port;

    assert_true(e2b_host_parse("8000-" ID ".example.com:7777", &port, id));
    assert_int_equal(port, 8000);
    assert_string_equal(id, ID);
    assert_true(e2b_host_parse("65536-" ID, &port, id));
    assert_int_equal(port, 0);
    assert_false(e2b_host_parse("-" ID, &port, id));
    assert_false(e2b_host_parse("8000-" ID "x.example.com", &port, id));
}

static int parse_filter(const char *text, struct list_filter *filter, struct error *error)
{
    struct http_target target;

    assert_int_equal(http_target_parse(&target, text, error), 0);
    int result = list_filter_parse(filter, &target, error);
    http_target_release(&target);
    return result;
}

static void metadata_is_decoded_three_times(UNUSED void **state)
{
    AUTO_LIST_FILTER struct list_filter filter = {0};
    struct error error;

    assert_int_equal(parse_filter("/?metadata=a%252520b%3D%252526%26c%3D", &filter, &error), 0);
    assert_int_equal(json_object_size(filter.metadata), 2);
    assert_string_equal(json_string_value(json_object_get(filter.metadata, "a b")), "&");
    assert_string_equal(json_string_value(json_object_get(filter.metadata, "c")), "");
}

static void a_filter_that_is_not_understood_is_refused(UNUSED void **state)
{
    static const char *const targets[] = {
        "/?metadata=a",     "/?metadata=a%3D%25", "/?metadata=a%3D%2525FF", "/?state=asleep",
        "/?startedAfter=1", "/?order=sideways",   "/?colour=red",
    };

    for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
        AUTO_LIST_FILTER struct list_filter filter = {0};
        struct error error;

        assert_int_equal(parse_filter(targets[i], &filter, &error), -1);
        assert_int_equal(error.code, ERROR_INVALID);
    }
}

static int read_terms(const char *members, struct terms_record *terms, struct error *error)
{
    AUTO_FREE char *text = xprintf("{\"templateID\": \"base\", %s}", members);
    AUTO_JSON json_t *body = json_loads(text, 0, NULL);
    struct e2b_create create;

    assert_non_null(body);
    int result = e2b_create_read(body, E2B_TIMEOUT_DEFAULT, &create, error);
    *terms = create.terms;
    return result;
}

static void what_is_left_out_takes_its_default(UNUSED void **state)
{
    struct terms_record terms;
    struct error error;

    assert_int_equal(read_terms("\"mcp\": null, \"volumeMounts\": []", &terms, &error), 0);
    assert_int_equal(terms.length_ms, 300000);
    assert_int_equal(terms.ending, ENDING_DELETE);
    assert_true(terms.has_public_ports && !terms.wakes_on_access && !*terms.masked_host);

    assert_int_equal(read_terms("\"autoPause\": true", &terms, &error), 0);
    assert_int_equal(terms.ending, ENDING_SUSPEND);
    assert_int_equal(read_terms("\"autoPause\": true, \"autoPauseMemory\": false", &terms, &error),
                     0);
    assert_int_equal(terms.ending, ENDING_STOP);
}

static void a_refusal_names_its_member(UNUSED void **state)
{
    static const struct {
        const char *members;
        const char *named;
    } cases[] = {
        {"\"mcp\": {}", "`mcp`"},
        {"\"timeout\": -1", "`timeout`"},
        {"\"timeout\": 2147483648", "`timeout`"},
        {"\"cpuCount\": 0", "`cpuCount`"},
        {"\"autoResume\": true", "`autoResume"},
        {"\"autoResume\": {\"policy\": \"any\"}", "`policy`"},
        {"\"autoResume\": {\"enabled\": true}, \"autoPauseMemory\": false", "`autoResume`"},
        {"\"network\": {\"httpsPorts\": [8443]}", "`httpsPorts`"},
        {"\"network\": {\"maskRequestHost\": \"a\\r\\nCookie: b\"}", "maskRequestHost`"},
        {"\"network\": {\"maskRequestHost\": \"a:${POTR}\"}", "maskRequestHost`"},
    };
    struct terms_record terms;
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(read_terms(cases[i].members, &terms, &error), -1);
        assert_non_null(strstr(error.message, cases[i].named));
    }
}

static void a_mask_takes_the_port_wherever_it_asks(UNUSED void **state)
{
    char host[MASKED_HOST_SIZE];

    e2b_mask_fill("${PORT}.example.com:${PORT}", 8000, host);
    assert_string_equal(host, "8000.example.com:8000");
    e2b_mask_fill("example.com", 8000, host);
    assert_string_equal(host, "example.com");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_has_one_native_twin),
        cmocka_unit_test(a_host_names_a_port_and_a_sandbox),
        cmocka_unit_test(metadata_is_decoded_three_times),
        cmocka_unit_test(a_filter_that_is_not_understood_is_refused),
        cmocka_unit_test(what_is_left_out_takes_its_default),
        cmocka_unit_test(a_refusal_names_its_member),
        cmocka_unit_test(a_mask_takes_the_port_wherever_it_asks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
