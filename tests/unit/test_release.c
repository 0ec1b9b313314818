#include "seeded.h"

#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "core/template.h"

TEST(layers_start_on_blocks_and_the_index_reads_back)
{
    AUTO_BUFFER struct buffer block = {0};
    struct image_index index = {0};
    struct image_index read;
    struct error error;

    for (uint64_t i = 0; i < IMAGE_LAYERS_MAX; i++)
        assert_int_equal(image_index_add(&index, IMAGE_BLOCK_SIZE + i, &error), 0);
    assert_int_equal(image_index_add(&index, 1, &error), -1);
    assert_int_equal(index.layers[1].offset, 2 * IMAGE_BLOCK_SIZE);
    assert_int_equal(index.layers[2].offset, 4 * IMAGE_BLOCK_SIZE);

    image_index_encode(&index, &block);
    assert_true(block.length <= IMAGE_BLOCK_SIZE);
    assert_int_equal(image_index_decode(buffer_span(&block), &read, &error), 0);
    assert_int_equal(read.count, IMAGE_LAYERS_MAX);
    assert_memory_equal(read.layers, index.layers, sizeof(index.layers));
}

TEST(a_plain_layer_has_no_index_and_a_damaged_one_is_refused)
{
    const struct span damaged[] = {
        LITERAL("AIRLAYER\2\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0"),
        LITERAL("AIRLAYER\1\0\0\0\0\0\0\0"),
        LITERAL("AIRLAYER\1\0\0\0\2\0\0\0\1\0\0\0\0\0\0\0"),
        LITERAL("AIRLAYER\1\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0"),
        LITERAL("AIRLAYER\1\0\0\0\1\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff"),
    };
    static const uint8_t plain[IMAGE_BLOCK_SIZE];
    struct image_index index;
    struct error error;

    assert_int_equal(image_index_decode(span_of(plain, sizeof(plain)), &index, &error), 0);
    assert_int_equal(index.count, 0);
    for (size_t i = 0; i < ARRAY_SIZE(damaged); i++)
        assert_int_equal(image_index_decode(damaged[i], &index, &error), -1);
}

static struct layer_source source_of(const char *path, const char *content, uint64_t offset)
{
    struct error error;

    assert_int_equal(file_replace(AT_FDCWD, path, span_of_text(content), 0600, &error), 0);
    return (struct layer_source){open(path, O_RDONLY | O_CLOEXEC), offset};
}

TEST(an_image_is_written_whole_or_not_at_all)
{
    char home[] = "/tmp/airlock-image-XXXXXX";
    AUTO_BUFFER struct buffer image = {0};
    struct image_index index = {0};
    struct image_index read;
    struct error error;

    assert_true(mkdtemp(home) && chdir(home) == 0);
    struct layer_source sources[] = {source_of("a", "lower", 0), source_of("b", "..upper..", 2)};
    assert_int_equal(image_index_add(&index, 5, &error) + image_index_add(&index, 5, &error), 0);
    assert_int_equal(image_write("pinned/whole", &index, sources, &error), 0);
    assert_int_equal(file_read(AT_FDCWD, "pinned/whole/" IMAGE_FILE, MIB(1), &image, &error), 0);
    assert_int_equal(image.length, 3 * IMAGE_BLOCK_SIZE);
    assert_int_equal(image_index_decode(buffer_span(&image), &read, &error), 0);
    assert_string_equal(buffer_text(&image) + read.layers[0].offset, "lower");
    assert_string_equal(buffer_text(&image) + read.layers[1].offset, "upper");

    sources[1].offset = 6;
    assert_int_equal(image_write("pinned/short", &index, sources, &error), -1);
    assert_non_null(strstr(error.message, "layer 2"));
    assert_int_equal(tree_remove("pinned/whole", &error), 0);
    assert_int_equal(rmdir("pinned"), 0);

    fd_close(&sources[0].fd);
    fd_close(&sources[1].fd);
    assert_int_equal(tree_remove(home, &error), 0);
}

TEST(a_configuration_gets_its_defaults_and_reads_back)
{
    AUTO_JSON json_t *start = json_pack("[ss]", "httpd", "-f");
    AUTO_JSON json_t *none = json_array();
    struct release_config given = {
        .shape.vcpu = 2, .start = start, .ready = none, .ready_port = 80};
    struct error error;
    AUTO_JSON json_t *json = release_config_to_json(&given, &error);
    struct release_config read = release_config_read(json);

    assert_true(json_is_object(read.env) && json_equal(read.start, start) && !read.ready);
    assert_string_equal(read.user, "");
    assert_int_equal(read.shape.vcpu, 2);
    assert_int_equal(read.shape.memory_mib, SHAPE_DEFAULT.memory_mib);
    assert_int_equal(read.ready_port, 80);
    assert_int_equal(read.ready_timeout_s, READY_TIMEOUT_DEFAULT_S);
}

TEST(a_configuration_that_cannot_run_is_refused_with_its_cause)
{
    AUTO_FREE char *long_text = xprintf("%*s", (int)RELEASE_CONFIG_MAX, "");
    AUTO_JSON json_t *values =
        json_pack("[{ss} {ss} [i] [s#]]", "A=B", "", "A", long_text, 1, "a\0b", 3);
    const struct {
        struct release_config config;
        const char *cause;
    } cases[] = {
        {{.env = json_array_get(values, 0)}, "'A=B'"},
        {{.env = json_array_get(values, 1)}, "at most"},
        {{.start = json_array_get(values, 2)}, "start command"},
        {{.ready = json_array_get(values, 3)}, "ready check"},
        {{.user = "\xff"}, "UTF-8"},
        {{.user = long_text}, "user's name"},
        {{.workdir = "app"}, "absolute"},
        {{.shape.memory_mib = 1}, "memory_mib"},
        {{.ready_port = 65536}, "port"},
        {{.ready_timeout_s = READY_TIMEOUT_MAX_S + 1}, "seconds"},
    };
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_null(release_config_to_json(&cases[i].config, &error));
        assert_non_null(strstr(error.message, cases[i].cause));
    }
}

TEST(tenants_cannot_take_reserved_or_malformed_names)
{
    static const char *const refused[] = {
        "",
        "..",
        "a/b",
        "a:b",
        "a@sha256:0123456789ab",
        "snap_1",
        "base",
        "seed",
        TEMPLATE_INTERPRETER,
    };
    struct error error;

    assert_int_equal(template_check_name("My_web-1.0", &error), 0);
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_int_equal(template_check_name(refused[i], &error), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_start_on_blocks_and_the_index_reads_back),
        cmocka_unit_test(a_plain_layer_has_no_index_and_a_damaged_one_is_refused),
        cmocka_unit_test(an_image_is_written_whole_or_not_at_all),
        cmocka_unit_test(a_configuration_gets_its_defaults_and_reads_back),
        cmocka_unit_test(a_configuration_that_cannot_run_is_refused_with_its_cause),
        cmocka_unit_test(tenants_cannot_take_reserved_or_malformed_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
