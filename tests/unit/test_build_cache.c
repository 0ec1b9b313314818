/* How tenants share the build cache. */
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/build_cache.h"
#include "core/build_cache_room.h"
#include "core/upload.h"
#include "seeded.h"

#define UNIT KIB(64)
#define OLD_S (2 * BUILD_CACHE_FRESH_SECONDS)
#define FLOOD 150

static char directory[sizeof("/tmp/airlock-XXXXXX")];
static struct core core;
static struct error error;

static int set_up(UNUSED void **state)
{
    text_copy(directory, sizeof(directory), "/tmp/airlock-XXXXXX");
    CHECK(mkdtemp(directory) && chdir(directory) == 0);
    core_init(&core, &(struct core_config){0});
    core.loop = uv_default_loop();
    core.store = store_open(DATABASE_FILE, &error);
    return build_cache_open(&error);
}

static int tear_down(UNUSED void **state)
{
    uv_run(core.loop, UV_RUN_DEFAULT);
    store_close(core.store);
    return tree_remove(directory, &error);
}

static size_t count_files(const char *pattern)
{
    glob_t found = {0};

    glob(pattern, GLOB_NOSORT, NULL, &found);

    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* Files named 0, 1 and so on, each older than the one before. */
static void fill(const char *folder, int count, size_t size, int age_s)
{
    AUTO_FREE uint8_t *bytes = xzalloc(size);
    uint64_t seed = 1;

    seeded_fill(&seed, bytes, size);
    CHECK(directory_make(folder, 0700, &error) == 0);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = xprintf("%s/%d", folder, i);
        const struct timespec used = {time(NULL) - age_s - i};

        CHECK(file_replace(AT_FDCWD, path, span_of(bytes, size), 0600, &error) == 0);
        CHECK(utimensat(AT_FDCWD, path, (struct timespec[]){used, used}, 0) == 0);
    }
}

static void send_upload(const char *tenant, const char *name)
{
    struct upload *upload = upload_begin(&core, tenant, name, NULL, &error);

    assert_int_equal(upload_write(upload, span_of_text(name), &error), 0);
    assert_int_equal(upload_finish(upload, &error), 0);
    upload_free(upload);
}

TEST(a_flood_of_uploads_queues_one_job_and_all_outlast_a_restart)
{
    uint64_t size;

    for (int i = 0; i < FLOOD; i++) {
        AUTO_FREE char *name = xprintf("%d", i);

        send_upload("flood.new.part", name);
    }
    assert_int_equal(list_count(&core.jobs) + list_count(&core.deferred_jobs), 1);
    uv_run(core.loop, UV_RUN_DEFAULT);
    assert_int_equal(build_cache_open(&error), 0);
    assert_int_equal(count_files(BUILD_CACHE_TENANTS "/*/*"), 2 * FLOOD);
    assert_true(upload_find("flood.new.part", "0", &size));
    assert_false(upload_find("other", "0", &size));
}

TEST(a_tenant_within_its_share_loses_nothing_to_newer_files)
{
    fill(BUILD_CACHE_TENANTS "/quiet", 2, UNIT, 3 * OLD_S);
    fill(BUILD_CACHE_TENANTS "/busy", 9, UNIT, OLD_S);
    fill(BUILD_CACHE_TENANTS "/flood", 20, UNIT, 0);
    build_cache_trim((struct cache_room){10 * UNIT, 0, 100});
    assert_int_equal(count_files(BUILD_CACHE_TENANTS "/quiet/*"), 2);
    assert_int_equal(count_files(BUILD_CACHE_TENANTS "/*/[0-3]"), 10);
    assert_int_equal(count_files(BUILD_CACHE_TENANTS "/*/*"), 10);

    build_cache_trim((struct cache_room){10 * UNIT, 0, 3});
    assert_int_equal(count_files(BUILD_CACHE_TENANTS "/*/*"), 8);
}

TEST(an_upload_larger_than_a_share_stays_while_it_is_fresh)
{
    const struct cache_room room = {4 * UNIT, 2 * UNIT, 100};

    fill(BUILD_CACHE_TENANTS "/quiet", 2, UNIT, OLD_S);
    fill(BUILD_CACHE_TENANTS "/large", 2, 3 * UNIT, 0);
    build_cache_trim(room);
    assert_int_equal(count_files(BUILD_CACHE_TENANTS "/large/*"), 1);
    fill(BUILD_CACHE_TENANTS "/large", 1, 3 * UNIT, OLD_S);
    build_cache_trim(room);
    assert_int_equal(count_files(BUILD_CACHE_TENANTS "/large/*"), 0);
    assert_int_equal(count_files(BUILD_CACHE_TENANTS "/quiet/*"), 2);
}

static void upload_in_the_first_layout(void)
{
    glob_t found = {0};

    send_upload("acme", "context");
    uv_run(core.loop, UV_RUN_DEFAULT);
    glob(BUILD_CACHE_TENANTS "/acme/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_FREE char *flat = xprintf(BUILD_CACHE_DIRECTORY "/%s", basename(found.gl_pathv[i]));

        assert_int_equal(rename(found.gl_pathv[i], flat), 0);
    }
    globfree(&found);
    assert_int_equal(rmdir(BUILD_CACHE_TENANTS "/acme"), 0);
}

TEST(a_replaced_entry_of_the_first_layout_does_not_come_back)
{
    uint64_t size;

    upload_in_the_first_layout();
    send_upload("acme", "context");
    uv_run(core.loop, UV_RUN_DEFAULT);
    assert_int_equal(tree_remove(BUILD_CACHE_TENANTS "/acme", &error), 0);
    assert_false(upload_find("acme", "context", &size));
}

TEST(files_of_the_first_layout_are_adopted_or_go_first)
{
    uint64_t size;

    upload_in_the_first_layout();
    assert_false(upload_find("other", "context", &size));
    assert_true(upload_find("acme", "context", &size));

    fill(BUILD_CACHE_DIRECTORY, 3, UNIT, 0);
    fill(BUILD_CACHE_TENANTS "/other", 2, UNIT, OLD_S);
    build_cache_trim((struct cache_room){4 * UNIT, 0, 100});
    assert_int_equal(count_files(BUILD_CACHE_DIRECTORY "/[0-2]"), 1);
    assert_int_equal(count_files(BUILD_CACHE_TENANTS "/*/*"), 4);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        CASE(a_flood_of_uploads_queues_one_job_and_all_outlast_a_restart),
        CASE(a_tenant_within_its_share_loses_nothing_to_newer_files),
        CASE(an_upload_larger_than_a_share_stays_while_it_is_fresh),
        CASE(a_replaced_entry_of_the_first_layout_does_not_come_back),
        CASE(files_of_the_first_layout_are_adopted_or_go_first),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
