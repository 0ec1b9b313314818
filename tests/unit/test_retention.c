/* What a tenant can make the database keep is limited by count, and not only by age. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/idempotency.h"
#include "store/operations.h"
#include "store/tenants.h"

static struct store *store;
static struct error error;

static int set_up(UNUSED void **state)
{
    store = store_open(":memory:", &error);
    CHECK(store && store_ensure_tenant(store, "busy", &error) >= 0 &&
          store_ensure_tenant(store, "calm", &error) >= 0);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    store_close(store);
    return 0;
}

static void put_operation(const char *tenant, const char *id, int64_t completed_ms)
{
    struct operation_record record = {.completed_ms = completed_ms};

    text_copy(record.tenant, sizeof(record.tenant), tenant);
    text_copy(record.id, sizeof(record.id), id);
    assert_int_equal(store_put_operation(store, &record, &error), 1);
}

static bool has_operation(const char *tenant, const char *id)
{
    struct operation_record record;

    return store_get_operation(store, tenant, id, &record, &error) == 1;
}

static void a_tenant_loses_only_its_own_oldest_completed_operations(UNUSED void **state)
{
    put_operation("calm", "other", 1);
    put_operation("busy", "unfinished", 0);
    put_operation("busy", "old", 2);
    put_operation("busy", "new", 3);
    put_operation("busy", "newest", 4);
    assert_int_equal(store_trim_tenants_operations(store, 2, &error), 0);
    assert_false(has_operation("busy", "old"));
    assert_true(has_operation("busy", "new") && has_operation("busy", "newest"));
    assert_true(has_operation("busy", "unfinished") && has_operation("calm", "other"));
}

static void a_tenant_loses_only_its_own_oldest_keys(UNUSED void **state)
{
    const struct idempotency keys[] = {
        {"calm", "POST /", "other"},
        {"busy", "POST /", "old"},
        {"busy", "POST /", "new"},
        {"busy", "POST /", "newest"},
    };
    char result[ID_SIZE];

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        assert_int_equal(
            store_put_idempotent(store, &keys[i], "result", SECONDS_IN_MS(60 * (i + 1)), &error),
            1);
    assert_int_equal(store_trim_tenants_idempotent(store, 2, &error), 0);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        assert_int_equal(store_find_idempotent(store, &keys[i], result, &error),
                         !text_equal(keys[i].key, "old"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_tenant_loses_only_its_own_oldest_completed_operations),
        TEST(a_tenant_loses_only_its_own_oldest_keys),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
