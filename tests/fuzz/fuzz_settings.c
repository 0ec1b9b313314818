/* Any arguments give the server settings that are in range, or an error that says something. */
#include "base/memory.h"
#include "base/string_list.h"
#include "cli/settings.h"
#include "core/template.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer list = {0};
    struct settings settings;
    struct error error;
    int argc = 0;

    STRINGS_ADD(&list, "serve");
    buffer_append(&list, data, size);
    buffer_append_u8(&list, '\0');
    AUTO_FREE char **argv = strings_to_array(buffer_span(&list));
    while (argv[argc])
        argc++;

    if (settings_parse(&settings, argc, argv, &error) < 0) {
        CHECK(error.code == ERROR_INVALID && error.message[0]);
        return 0;
    }
    CHECK(settings.core.memory_overcommit > 0 && settings.core.pool_count <= POOLS_MAX);
    for (size_t i = 0; i < settings.core.pool_count; i++) {
        CHECK(template_reference_is_valid(settings.pools[i].template_name));
        CHECK(settings.pools[i].shape.vcpu <= SHAPE_MAX.vcpu);
    }
    return 0;
}
