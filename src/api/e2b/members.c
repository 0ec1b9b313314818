#include "api/e2b/members.h"

#include "base/text.h"

static bool is_among(const char *name, const char *const *known)
{
    while (*known && !text_equal(*known, name))
        known++;
    return *known != NULL;
}

int e2b_check_members(json_t *object, const char *place, const char *const *known,
                      struct error *error)
{
    const char *name;
    json_t *value;

    if (object && !json_is_object(object))
        return FAIL(error, ERROR_INVALID, "%s must be an object", place);
    json_object_foreach (object, name, value) {
        bool is_empty = json_is_null(value) || (json_is_array(value) && !json_array_size(value));

        if (!is_empty && !is_among(name, known))
            return FAIL(error, ERROR_INVALID, "Airlock does not support `%.64s` in %s", name,
                        place);
    }
    return 0;
}

int e2b_check_filters(const struct http_target *target, const char *const *known,
                      struct error *error)
{
    for (size_t i = 0; i < target->parameter_count; i++) {
        if (!is_among(target->parameters[i].name, known))
            return FAIL(error, ERROR_INVALID, "Airlock does not support the filter `%.64s`",
                        target->parameters[i].name);
    }
    return 0;
}
