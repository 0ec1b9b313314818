/*
 * Today's code opens the saved state and the blueprint of every fixture in tests/formats. Given a
 * fixture's directory, this program writes its state instead. docs/formats.md has the rules.
 */
#include "seeded.h"

#include <glob.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/blueprint.h"
#include "core/delta_file.h"
#include "core/vm.h"

#define DISK_SIZE (KIB(8) + 5)

/* What every fixture's guest had changed. The last is longer than a record. */
static const struct extent changed[] = {{0, KIB(4)}, {KIB(20), KIB(28)}, {MIB(300), MIB(301)}};

static struct error error;

static uint8_t byte_at(uint64_t offset)
{
    return (uint8_t)(1 + offset % 251);
}

static json_t *load_blueprint(const char *fixture)
{
    AUTO_FREE char *path = xprintf("%s/blueprint.json", fixture);

    return json_load_file(path, 0, NULL);
}

static void check_blueprint(const json_t *json)
{
    struct blueprint blueprint = blueprint_read(json);

    assert_in_range(blueprint.machine, 1, MACHINE_VERSION);
    assert_string_equal(blueprint.template_name, "base");
    assert_int_equal(blueprint.shape.memory_mib, 1024);
    assert_int_equal(blueprint.shape.disk_mib, 8192);
    assert_int_equal(blueprint.rates.disk_operations, 50000);
    assert_non_null(text_after(blueprint.boot, "pinned/boot-"));
    assert_int_equal(strlen(blueprint.base), BASE_KEY_SIZE - 1);
    assert_string_equal(blueprint_config(json).user, "user");
}

static void check_delta(const char *directory, uint64_t size)
{
    AUTO_FREE char *path = xprintf("%s/" SAVED_DELTA, directory);
    AUTO_CLOSE int delta = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int memory = open("/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    struct extent extent = {0};

    assert_int_equal(delta_file_apply(delta, memory, size, &error), 0);
    for (size_t i = 0; i < ARRAY_SIZE(changed); i++) {
        AUTO_FREE uint8_t *bytes = xzalloc(changed[i].end - changed[i].start);

        assert_int_equal(fd_next_extent(memory, &extent), 1);
        assert_memory_equal(&extent, &changed[i], sizeof(extent));
        assert_int_equal(fd_read_at(memory, bytes, extent.end - extent.start, extent.start), 0);
        for (uint64_t offset = extent.start; offset < extent.end; offset++)
            assert_int_equal(bytes[offset - extent.start], byte_at(offset));
    }
    assert_int_equal(fd_next_extent(memory, &extent), 0);
}

TEST(every_fixture_is_opened_whole)
{
    glob_t found = {0};

    assert_int_equal(glob("tests/formats/*", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_JSON json_t *blueprint = load_blueprint(found.gl_pathv[i]);
        AUTO_FREE char *directory = xprintf("%s/state", found.gl_pathv[i]);
        struct saved saved = {.directory = directory, .is_sealed = true};

        print_message("# %s; until it is released, scripts/record-formats renews it\n", directory);
        check_blueprint(blueprint);
        if (saved_verify(&saved, NULL, &error) < 0)
            fail_msg("%s", error.message);
        check_delta(directory, MIB(blueprint_read(blueprint).shape.memory_mib));
    }
    globfree(&found);
}

static void write_vm_file(const char *vm, const char *name, const struct extent *extents,
                          size_t count)
{
    AUTO_FREE char *path = xprintf("%s/%s", vm, name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    for (size_t i = 0; i < count; i++) {
        for (uint64_t offset = extents[i].start; offset < extents[i].end; offset++)
            CHECK(fd_write_at(fd, span_of(&(uint8_t){byte_at(offset)}, 1), offset) == 0);
    }
}

/* A real guest's would take megabytes. The disk has a hole, which Git fills with zeros. */
static int write_state(const char *fixture)
{
    AUTO_JSON json_t *blueprint = load_blueprint(fixture);
    AUTO_FREE char *directory = xprintf("%s/state", fixture);
    struct saved saved = {.directory = directory, .blueprint = blueprint, .is_sealed = true};
    char vm[] = "/tmp/airlock-XXXXXX";

    CHECK(blueprint && mkdtemp(vm));
    write_vm_file(vm, VM_CHANGES, changed, ARRAY_SIZE(changed));
    write_vm_file(vm, VM_DISK, &(struct extent){KIB(4), DISK_SIZE}, 1);
    write_vm_file(vm, VM_NEW_STATE, &(struct extent){0, 100}, 1);
    if (saved_capture_disk(&saved, vm, false, &error) < 0 ||
        saved_complete(&saved, vm, &error) < 0 || tree_remove(vm, &error) < 0) {
        print_error("%s\n", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_fixture_is_opened_whole)};

    return argc > 1 ? write_state(argv[1]) : cmocka_run_group_tests(tests, NULL, NULL);
}
