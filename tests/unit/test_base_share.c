/* What one tenant's bases cost it, and that they cost the others nothing. */
#include "base/memory.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/release.h"
#include "core/sandbox.h"
#include "core/tenant.h"
#include "seeded.h"

static struct core core;
static struct error error;
static const struct release built_in = {
    .tenant = (char[]){""}, .tag_count = 1, .config.shape = {1, 1, 1}};

static int set_up(UNUSED void **state)
{
    core_init(&core, &(struct core_config){.memory_overcommit = 1, .disk_overcommit = 1});
    core.store = store_open(":memory:", &error);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    bases_release(&core);
    store_close(core.store);
    return 0;
}

/* It is the one that was used last. */
static struct base *add(const char *tenant, uint64_t size)
{
    struct base *base = NEW(struct base);

    *base = (struct base){.core = &core, .release = &built_in, .state = BASE_READY, .size = size};
    base->tenants = json_pack("{sb}", tenant, true);
    list_append(&core.bases, &base->node);
    return base;
}

/* The first letter of the first tenant of each, oldest first. */
static void assert_bases(const char *expected)
{
    AUTO_BUFFER struct buffer letters = {0};

    LIST_EACH (base, &core.bases, struct base, node) {
        if (base->release)
            buffer_printf(&letters, "%.1s", json_object_iter_key(json_object_iter(base->tenants)));
    }
    assert_string_equal(buffer_text(&letters), expected);
}

static void evict(void)
{
    for (struct base *surplus; (surplus = bases_find_surplus(&core));)
        surplus->release = NULL;
}

TEST(a_flood_of_shapes_evicts_only_its_own_bases)
{
    add("quiet", MIB(100));
    json_object_set_new(add("shared", MIB(100))->tenants, "flood", json_true());
    for (int i = 0; i < 3 * UNUSED_BASES_MAX; i++)
        add("flood", MIB(100));
    evict();
    assert_bases("qsffffffff");

    add("flood", 2 * UNUSED_BASES_SIZE_MAX);
    evict();
    assert_bases("qsf");
}

TEST(a_full_cache_takes_from_those_that_have_most)
{
    static const char *const tenants[] = {"a", "b", "c", "d"};

    add("quiet", 1);
    add("quiet", 1);
    for (size_t i = 0; i < UNUSED_BASES_IN_ALL_MAX; i++)
        add(tenants[i / UNUSED_BASES_MAX], 1);
    evict();
    assert_bases("qqaaaaaaabbbbbbbccccccccdddddddd");
}

TEST(bases_that_a_tenant_holds_count_once_past_the_free_size)
{
    struct base *stock = base_hold(add("", BASES_FREE_SIZE));
    struct base *first = base_hold(add("acme", BASES_FREE_SIZE));
    struct base *second = base_hold(add("acme", MIB(300)));
    AUTO_FREE struct sandbox *sandboxes = xzalloc(4 * sizeof(struct sandbox));
    struct base *used[] = {stock, first, first, second};
    struct saved checkpoint = {.tenant = "acme", .base = second};
    char tenants[][6] = {"acme", "other"};

    stock->is_stock = true;
    for (size_t i = 0; i < ARRAY_SIZE(used); i++) {
        sandboxes[i].record.tenant = tenants[used[i] == second];
        sandboxes[i].record.state = SANDBOX_SUSPENDED;
        sandboxes[i].base = used[i];
        list_append(&core.sandboxes, &sandboxes[i].node);
    }
    assert_int_equal(tenant_full_usage(&core, "acme").disk_mib, 0);
    list_append(&core.states, &checkpoint.node);
    assert_int_equal(tenant_full_usage(&core, "acme").disk_mib, 300);
    assert_int_equal(tenant_full_usage(&core, "other").disk_mib, 0);

    const struct quota wanted = {.disk_mib = 100};
    core.config.default_quota.disk_mib = wanted.disk_mib;
    assert_int_equal(admission_check_for_base(add("acme", 1), "acme", wanted, &error), -1);
    assert_int_equal(error.code, ERROR_QUOTA);
    assert_int_equal(admission_check(&core, "acme", wanted, &error), 0);
    assert_int_equal(admission_check_stored(&core, "acme", &error), 0);
    for (size_t i = 0; i < ARRAY_SIZE(used); i++)
        assert_int_equal(admission_check_for_base(used[i], "acme", wanted, &error), 0);
    core.config.default_quota.disk_mib--;
    assert_int_equal(admission_check_for_base(first, "acme", wanted, &error), -1);
    list_remove(&checkpoint.node);
}

TEST(tenants_take_turns_to_boot)
{
    static const char *const queue[] = {"flood", "flood", "quiet", "flood", "late"};
    struct base *booted = add("flood", 1);

    for (size_t i = 0; i < ARRAY_SIZE(queue); i++)
        add(queue[i], 0)->state = BASE_MISSING;
    bases_yield_turn(booted);
    assert_bases("fqlfff");
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        CASE(a_flood_of_shapes_evicts_only_its_own_bases),
        CASE(a_full_cache_takes_from_those_that_have_most),
        CASE(bases_that_a_tenant_holds_count_once_past_the_free_size),
        CASE(tenants_take_turns_to_boot),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
