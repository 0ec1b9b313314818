/* The authority, secrets and the audit log, on a real database in a directory of their own. */
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/audit.h"
#include "core/authority.h"
#include "core/secret.h"
#include "seeded.h"
#include "store/query.h"
#include "store/tenants.h"

#define HOST "api.example.com"

static char directory[sizeof("/tmp/airlock-XXXXXX")];
static uv_loop_t loop;
static struct core core;
static struct error error;

static int set_up(UNUSED void **state)
{
    text_copy(directory, sizeof(directory), "/tmp/airlock-XXXXXX");
    CHECK(mkdtemp(directory) && chdir(directory) == 0 && uv_loop_init(&loop) == 0);
    core = (struct core){.loop = &loop, .store = store_open("airlock.db", &error)};
    audit_open(&core);
    return secrets_open(&core, &error);
}

static int tear_down(UNUSED void **state)
{
    audit_close(&core);
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK(uv_loop_close(&loop) == 0);
    secrets_release(&core);
    authority_release(&core);
    store_close(core.store);
    return tree_remove(directory, &error);
}

/* The authority. */

static X509 *read_certificate(const char *pem)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    X509 *certificate = PEM_read_bio_X509(text, NULL, NULL, NULL);

    BIO_free(text);
    return certificate;
}

static int verify(X509 *certificate, time_t hours_from_now)
{
    X509 *root = read_certificate(authority_root_pem(&core));
    X509_STORE *roots = X509_STORE_new();
    X509_STORE_CTX *context = X509_STORE_CTX_new();

    assert_true(X509_STORE_add_cert(roots, root));
    assert_true(X509_STORE_CTX_init(context, roots, certificate, NULL));
    X509_STORE_CTX_set_flags(context, X509_V_FLAG_X509_STRICT);
    X509_STORE_CTX_set_time(context, 0, time(NULL) + hours_from_now * 60 * 60);
    X509_verify_cert(context);

    int result = X509_STORE_CTX_get_error(context);
    X509_STORE_CTX_free(context);
    X509_STORE_free(roots);
    X509_free(root);
    return result;
}

TEST(an_intermediate_verifies_strictly_for_a_day_under_the_same_root_after_a_restart)
{
    AUTO_FREE char *pem = NULL;
    AUTO_FREE char *key = NULL;
    struct stat status;

    assert_int_equal(authority_open(&core, &error), 0);
    assert_null(strstr(authority_root_pem(&core), "PRIVATE"));
    assert_int_equal(authority_issue(&core, "sbx_1", &pem, &key, &error), 0);
    authority_release(&core);
    assert_int_equal(authority_open(&core, &error), 0);

    X509 *intermediate = read_certificate(pem);
    assert_int_equal(X509_get_pathlen(intermediate), 0);
    assert_int_equal(verify(intermediate, -23), X509_V_OK);
    assert_int_equal(verify(intermediate, 23), X509_V_OK);
    assert_int_equal(verify(intermediate, 25), X509_V_ERR_CERT_HAS_EXPIRED);
    X509_free(intermediate);
    assert_int_equal(stat(AUTHORITY_DIRECTORY, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
}

TEST(a_damaged_root_is_not_replaced)
{
    assert_int_equal(authority_open(&core, &error), 0);
    assert_int_equal(
        truncate(AUTHORITY_DIRECTORY "/root.pem", (off_t)strlen(authority_root_pem(&core))), 0);
    authority_release(&core);
    assert_int_equal(authority_open(&core, &error), -1);
    assert_non_null(strstr(error.message, "root.pem"));
}

/* Secrets. */

static struct secret_record create(const char *tenant, const char *name, const char *value)
{
    AUTO_JSON json_t *hosts = json_pack("[s]", HOST);
    struct secret_record record = {0};

    assert_int_equal(
        secret_create(&core, tenant, name, &(struct secret_request){value, hosts}, &record, &error),
        0);
    return record;
}

static json_t *policy_binding(const char *host, const char *id)
{
    return json_pack("{s[{ss s{ss} s[{ss}]}]}", "network_credential_rules", "rule_id", "r",
                     "destination", "exact_host", host, "credential_header_bindings",
                     "credential_reference_id", id);
}

static void assert_member(const json_t *secrets, size_t index, const char *name, const char *json)
{
    AUTO_FREE char *text = json_dumps(json_object_get(json_array_get(secrets, index), name),
                                      JSON_ENCODE_ANY | JSON_COMPACT);

    assert_string_equal(text, json);
}

TEST(a_gateway_gets_only_what_its_sandbox_names)
{
    AUTO_SECRET struct secret_record granted = create("a", "granted", "value-1");
    AUTO_SECRET struct secret_record ruled = create("a", "ruled", "value-2");
    UNUSED AUTO_SECRET struct secret_record unused = create("a", "unused", "value-3");
    AUTO_JSON json_t *variables = json_pack("{ss ss}", "ONE", "granted", "TWO", "granted");
    AUTO_JSON json_t *policy = policy_binding(HOST, ruled.id);
    AUTO_JSON json_t *env = json_object();
    AUTO_JSON json_t *grants = secrets_grant(&core, "a", variables, env, &error);
    AUTO_JSON json_t *secrets = secrets_for_gateway(&core, "a", grants, policy, &error);
    AUTO_JSON json_t *strangers = secrets_for_gateway(&core, "b", grants, policy, &error);

    assert_int_equal(json_array_size(secrets), 2);
    assert_member(secrets, 0, "value", "\"value-2\"");
    assert_member(secrets, 0, "placeholder", "null");
    assert_member(secrets, 1, "value", "\"value-1\"");
    assert_string_equal(json_string_value(json_object_get(grants, "ONE")), granted.id);
    assert_true(json_equal(json_object_get(json_array_get(secrets, 1), "placeholder"),
                           json_object_get(env, "TWO")));
    assert_true(json_is_array(strangers) && json_array_size(strangers) == 0);
    assert_null(secrets_grant(&core, "b", variables, env, &error));
}

TEST(a_rule_needs_the_tenants_own_secret_for_its_host)
{
    AUTO_SECRET struct secret_record secret = create("a", "demo", "value-1");
    AUTO_JSON json_t *bound = policy_binding(HOST, secret.id);
    AUTO_JSON json_t *unbound = policy_binding("other.example.com", secret.id);

    assert_int_equal(secrets_check_policy(&core, "a", bound, &error), 0);
    assert_int_equal(secrets_check_policy(&core, "b", bound, &error), -1);
    assert_int_equal(secrets_check_policy(&core, "a", unbound, &error), -1);
    assert_int_equal(secret_delete(&core, &secret, &error), 0);
    assert_int_equal(secrets_check_policy(&core, "a", bound, &error), -1);
}

TEST(rotation_keeps_the_last_few_values)
{
    static const char *const values[] = {"v-02", "v-03", "v-04", "v-05", "v-04"};
    AUTO_SECRET struct secret_record secret = create("a", "demo", "v-01");
    AUTO_JSON json_t *grants = json_pack("{ss}", "VAR", secret.id);

    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        assert_int_equal(secret_rotate(&core, &secret, &(struct secret_request){values[i]}, &error),
                         0);

    AUTO_JSON json_t *secrets = secrets_for_gateway(&core, "a", grants, NULL, &error);
    assert_member(secrets, 0, "value", "\"v-04\"");
    assert_member(secrets, 0, "former_values", "[\"v-05\",\"v-03\",\"v-02\"]");
}

TEST(a_value_cannot_be_moved_by_editing_the_database)
{
    AUTO_SECRET struct secret_record one = create("a", "one", "value-1");
    AUTO_SECRET struct secret_record two = create("a", "two", "value-2");
    AUTO_JSON json_t *first = json_pack("{ss}", "VAR", one.id);
    AUTO_JSON json_t *second = json_pack("{ss}", "VAR", two.id);

    STORE_RUN(core.store, &error, "UPDATE secrets SET sealed = $1", SQL_TEXT(one.sealed));
    AUTO_JSON json_t *untouched = secrets_for_gateway(&core, "a", first, NULL, &error);
    assert_member(untouched, 0, "value", "\"value-1\"");
    assert_null(secrets_for_gateway(&core, "a", second, NULL, &error));
    STORE_RUN(core.store, &error, "UPDATE secrets SET tenant = 'b'");
    assert_null(secrets_for_gateway(&core, "b", first, NULL, &error));
    STORE_RUN(core.store, &error, "UPDATE secrets SET tenant = 'a', hosts = '[\"example.net\"]'");
    assert_null(secrets_for_gateway(&core, "a", first, NULL, &error));
}

static json_t *policy_setting(const char *host, const char *header, json_t *parts)
{
    return json_pack("{s[{ss s{so}}]}", "header_rules",
                     host[0] == '*' ? "wildcard_domain" : "domain", host, "headers", header, parts);
}

TEST(only_an_unbound_secret_goes_wherever_a_rule_names_it)
{
    struct secret_request request = {"value-2", .per_minute = -1, .may_be_unbound = true};
    AUTO_SECRET struct secret_record bound = create("a", "bound", "value-1");
    AUTO_SECRET struct secret_record unbound = {0};

    assert_int_equal(secret_create(&core, "a", "unbound", &request, &unbound, &error), 0);
    assert_int_equal(secret_rotate(&core, &bound, &request, &error), 0);

    AUTO_JSON json_t *widening =
        policy_setting("*.example.com", "A", json_pack("[{ss}]", "secret", bound.id));
    AUTO_JSON json_t *naming =
        policy_setting("*.example.com", "A", json_pack("[{ss}]", "secret", unbound.id));
    assert_int_equal(secrets_check_policy(&core, "a", widening, &error), -1);
    assert_int_equal(secrets_check_policy(&core, "a", naming, &error), 0);

    AUTO_JSON json_t *kept = secrets_for_gateway(&core, "a", NULL, widening, &error);
    AUTO_JSON json_t *lent = secrets_for_gateway(&core, "a", NULL, naming, &error);
    assert_member(kept, 0, "hosts", "[\"" HOST "\"]");
    assert_member(lent, 0, "hosts", "[\"*.example.com\"]");

    AUTO_JSON json_t *variables = json_pack("{ss}", "VAR", "unbound");
    AUTO_JSON json_t *env = json_object();
    assert_null(secrets_grant(&core, "a", variables, env, &error));
}

TEST(a_sealed_text_opens_only_for_its_tenant_host_and_header)
{
    json_t *parts = json_pack("[{ss}]", "text", "short");
    AUTO_JSON json_t *policy = policy_setting(HOST, "X-Key", parts);
    AUTO_JSON json_t *plain = json_deep_copy(policy);

    assert_int_equal(secrets_seal_policy(&core, "a", policy, &error), 0);
    assert_null(json_object_get(json_array_get(parts, 0), "text"));

    AUTO_JSON json_t *opened = secrets_open_policy(&core, "a", policy, &error);
    AUTO_JSON json_t *respelt = policy_setting(HOST, "x-key", json_incref(parts));
    AUTO_JSON json_t *other_header = policy_setting(HOST, "X-Echo", json_incref(parts));
    AUTO_JSON json_t *other_host = policy_setting("example.org", "X-Key", json_incref(parts));
    assert_true(json_equal(opened, plain));
    assert_int_equal(secrets_check_policy(&core, "a", respelt, &error), 0);
    assert_int_equal(secrets_check_policy(&core, "b", policy, &error), -1);
    assert_int_equal(secrets_check_policy(&core, "a", other_header, &error), -1);
    assert_int_equal(secrets_check_policy(&core, "a", other_host, &error), -1);
}

/* The audit log. */

static void report(const char *tenant, const char *sandbox_id, uint32_t decision, const char *path)
{
    const struct egress_message event = {
        EGRESS_AUDIT,
        .audit = {INT64_MAX, decision, "https", HOST, 443, "GET", path, "default", "", "", 7},
    };

    audit_gateway_event(&core, tenant, sandbox_id, &event);
}

static void collect(void *events, const struct audit_record *record)
{
    assert_true(record->time_ms <= clock_wall_ms());
    json_array_append(events, record->details);
}

static json_t *list(const char *tenant, const char *sandbox_id)
{
    const struct audit_query query = {tenant, sandbox_id, INT64_MAX, INT32_MAX};
    json_t *events = json_array();

    assert_int_equal(audit_list(&core, &query, collect, events, &error), 0);
    return events;
}

static size_t count(const char *tenant, const char *sandbox_id)
{
    AUTO_JSON json_t *events = list(tenant, sandbox_id);

    return json_array_size(events);
}

TEST(a_gateways_text_is_made_harmless)
{
    report("a", "s", AUDIT_DENY, "/\x1b[2J\n-\xff'\"");
    report("a", "s", AUDIT_DECISION_END, "/");

    AUTO_JSON json_t *events = list("a", "s");
    assert_int_equal(json_array_size(events), 1);
    assert_member(events, 0, "path", "\"/?[2J?-?'\\\"\"");
    assert_int_equal(count("b", "s"), 0);
}

TEST(a_flood_is_counted_instead_of_stored)
{
    for (int i = 0; i < AUDIT_BATCH_EVENTS_MAX + 3; i++)
        report("a", "s", AUDIT_ALLOW, "/");
    report("a", "s", AUDIT_DROPPED, "");
    report("a", "s", AUDIT_DENY, "/kept");

    AUTO_JSON json_t *events = list("a", NULL);
    assert_int_equal(json_array_size(events), AUDIT_BATCH_EVENTS_MAX + 2);
    assert_member(events, 0, "count", "10");
    assert_member(events, 1, "path", "\"/kept\"");
}

TEST(a_sandbox_evicts_only_its_own_events_of_the_same_kind)
{
    report("a", "noisy", AUDIT_DENY, "/denied");
    report("a", "quiet", AUDIT_ALLOW, "/");
    for (int i = 1; i <= AUDIT_SANDBOX_EVENTS_MAX + 10; i++) {
        report("a", "noisy", AUDIT_ALLOW, "/");
        if (i % AUDIT_BATCH_EVENTS_MAX == 0)
            uv_run(&loop, UV_RUN_DEFAULT);
    }

    AUTO_JSON json_t *events = list("a", "noisy");
    assert_int_equal(json_array_size(events), AUDIT_SANDBOX_EVENTS_MAX + 1);
    assert_member(events, AUDIT_SANDBOX_EVENTS_MAX, "path", "\"/denied\"");
    assert_int_equal(count("a", "quiet"), 1);
}

TEST(a_tenant_evicts_only_its_own_events_of_the_same_source)
{
    store_ensure_tenant(core.store, "a", &error);
    store_ensure_tenant(core.store, "b", &error);
    audit_action(&core, "a", NULL, "key.create", json_object());
    report("b", "t", AUDIT_ALLOW, "/");
    for (int i = 0; i < 5; i++)
        report("a", "s", AUDIT_ALLOW, "/");
    assert_int_equal(count("a", NULL), 6);
    assert_int_equal(store_trim_tenants_audit(core.store, AUDIT_SOURCE_GATEWAY, 2, &error), 0);
    assert_int_equal(count("a", NULL), 3);
    assert_int_equal(count("b", NULL), 1);
}

TEST(old_events_expire_and_closing_loses_none)
{
    report("a", "old", AUDIT_ALLOW, "/");
    audit_close(&core);
    STORE_RUN(core.store, &error, "UPDATE audit_events SET ordinal = ordinal - $1",
              SQL_INT((AUDIT_LIFETIME_MS + 1000) * 1000));
    report("a", "late", AUDIT_ALLOW, "/");
    assert_int_equal(count("a", NULL), 2);
    audit_expire(&core);
    assert_int_equal(count("a", "old"), 0);
    assert_int_equal(count("a", "late"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            an_intermediate_verifies_strictly_for_a_day_under_the_same_root_after_a_restart, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(a_damaged_root_is_not_replaced, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_gateway_gets_only_what_its_sandbox_names, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_rule_needs_the_tenants_own_secret_for_its_host, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(rotation_keeps_the_last_few_values, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_value_cannot_be_moved_by_editing_the_database, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_gateways_text_is_made_harmless, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_flood_is_counted_instead_of_stored, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_sandbox_evicts_only_its_own_events_of_the_same_kind,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_tenant_evicts_only_its_own_events_of_the_same_source,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(old_events_expire_and_closing_loses_none, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(only_an_unbound_secret_goes_wherever_a_rule_names_it,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_sealed_text_opens_only_for_its_tenant_host_and_header,
                                        set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
