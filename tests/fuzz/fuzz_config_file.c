/* Any config file gives settings that are in range, or an error that names one of its lines. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/settings.h"
#include "core/template.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *argv[] = {(char[]){"serve"}, (char[]){"--config=f"}, (char[]){"--quota-vcpu=7"}, NULL};
    AUTO_FREE char *text = xzalloc(size + 1);
    struct settings settings;
    struct error error;

    memcpy(text, data, size);
    CHECK(settings_parse(&settings, ARRAY_SIZE(argv) - 1, argv, &error) == 0);
    if (settings_parse_file(&settings, text, size, &error) < 0) {
        const char *place = text_after(error.message, "f:");

        CHECK(error.code == ERROR_INVALID && place && strtoul(place, NULL, 10) <= size);
        return 0;
    }
    CHECK(settings.core.default_quota.vcpu == 7);
    CHECK(settings.core.memory_overcommit > 0 && settings.core.pool_count <= POOLS_MAX);
    CHECK(!strpbrk(settings.listen, "\r\n") && !settings.wants_help && !settings.core.ephemeral);
    for (size_t i = 0; i < settings.core.pool_count; i++)
        CHECK(template_reference_is_valid(settings.pools[i].template_name));
    return 0;
}
