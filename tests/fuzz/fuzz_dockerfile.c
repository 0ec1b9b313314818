/* The input is a Dockerfile. */
#include "recipe_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error = {0};
    struct recipe *recipe = recipe_parse_dockerfile(span_of(data, size), NULL, &error);

    if (recipe)
        check_recipe(recipe);
    else
        CHECK(error.code == ERROR_INVALID && text_is_utf8(span_of_text(error.message)));
    recipe_free(recipe);
    return 0;
}
