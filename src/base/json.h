/* Conveniences for jansson values. */
#pragma once

#include <jansson.h>

static inline void json_decref_indirect(json_t **value)
{
    json_decref(*value);
}

#define AUTO_JSON __attribute__((cleanup(json_decref_indirect)))

/* "" if the object has no string of that name. */
static inline const char *json_text_in(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}
