/* The input is the body that starts a build. */
#include "recipe_checks.h"

#include "api/e2b/build_fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *body = json_loadb((const char *)data, size, 0, NULL);
    struct e2b_build build = {0};
    struct error error;

    if (json_is_object(body) && e2b_build_read(body, &build, &error) == 0)
        check_recipe(build.recipe);
    e2b_build_release(&build);
    return 0;
}
