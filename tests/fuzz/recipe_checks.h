/* What holds for every recipe, whichever front end made it. */
#pragma once

#include "base/memory.h"
#include "base/text.h"
#include "recipe/recipe.h"

static inline void check_stays_below_root(const char *path)
{
    AUTO_FREE char *wrapped = xprintf("/%s/", path);

    CHECK(*path && !strstr(wrapped, "/../"));
}

static inline void check_action(const json_t *action)
{
    const char *kind = json_string_value(json_object_get(action, "do"));
    const json_t *sources = json_object_get(action, "sources");

    if (text_equal(kind, "run"))
        CHECK(json_array_size(json_object_get(action, "argv")) > 0);
    if (text_equal(kind, "mkdir") || text_equal(kind, "copy")) {
        const char *path = json_string_value(json_object_get(action, sources ? "to" : "path"));

        CHECK(*path == '/');
        check_stays_below_root(path);
    }
    for (size_t i = 0; i < json_array_size(sources); i++)
        check_stays_below_root(json_string_value(json_array_get(sources, i)));
}

/* Each step gives a sound action, or is refused as invalid. */
static inline void check_recipe(const struct recipe *recipe)
{
    CHECK(recipe->stage_count > 0);
    for (size_t i = 0; i < recipe->stage_count; i++) {
        const struct recipe_stage *stage = &recipe->stages[i];
        AUTO_JSON json_t *scope = json_pack("{s{ss}}", "env", "A", "a/\xc3\xa9 b");

        for (size_t k = 0; k < stage->step_count; k++) {
            struct error error = {0};
            AUTO_JSON json_t *action = recipe_expand(recipe, &stage->steps[k], scope, &error);

            CHECK(text_is_utf8(span_of_text(stage->steps[k].text)));
            if (action)
                check_action(action);
            else
                CHECK(error.code == ERROR_INVALID);
        }
    }
}
