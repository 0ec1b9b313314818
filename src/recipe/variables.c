#include "recipe/variables.h"

#include "base/memory.h"

static int check_size(json_t *variables, struct error *error)
{
    const char *name;
    json_t *value;
    size_t size = 0;

    json_object_foreach (variables, name, value)
        size += strlen(name) + json_string_length(value);
    if (size > RECIPE_VARIABLES_MAX)
        return FAIL(error, ERROR_INVALID, "the variables take more than %zu KiB",
                    RECIPE_VARIABLES_MAX / KIB(1));
    return 0;
}

static char *expand_name(struct expansion *expansion, const json_t *pair, struct error *error)
{
    AUTO_FREE char *name =
        word_expand(expansion, json_string_value(json_array_get(pair, 0)), error);

    if (name && (!*name || strchr(name, '='))) {
        error_set(error, ERROR_INVALID, "'%s' cannot be the name of a variable", name);
        return NULL;
    }
    return TAKE(name);
}

static int set_expanded(struct expansion *expansion, json_t *variables, const char *name,
                        const json_t *word, struct error *error)
{
    AUTO_FREE char *value = word_expand(expansion, json_string_value(word), error);

    if (!value)
        return -1;
    json_object_set_new(variables, name, json_string(value));
    return 0;
}

int variables_set(struct expansion *expansion, const json_t *pairs, json_t *env,
                  struct error *error)
{
    AUTO_JSON json_t *changes = json_object();

    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        AUTO_FREE char *name = expand_name(expansion, pair, error);

        if (!name || set_expanded(expansion, changes, name, json_array_get(pair, 1), error) < 0)
            return -1;
    }
    json_object_update(env, changes);
    return check_size(env, error);
}

int variables_declare(struct expansion *expansion, const struct recipe *recipe, const json_t *pairs,
                      json_t *arguments, struct error *error)
{
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        const json_t *fallback = json_array_get(pair, 1);
        AUTO_FREE char *name = expand_name(expansion, pair, error);

        if (!name)
            return -1;

        json_t *value = json_object_get(recipe->arguments, name);
        if (!value && !fallback)
            value = json_object_get(recipe->globals, name);
        if (value)
            json_object_set(arguments, name, value);
        else if (fallback && set_expanded(expansion, arguments, name, fallback, error) < 0)
            return -1;
    }
    return check_size(arguments, error);
}
