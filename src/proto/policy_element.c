#include "proto/policy_element.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/field_name.h"

struct element element_member(const struct element *object, const char *name)
{
    json_t *value = json_object_get(object->value, name);

    return (struct element){json_is_null(value) ? NULL : value, object, name};
}

struct element element_item(const struct element *array, size_t index)
{
    return (struct element){json_array_get(array->value, index), array, NULL, index};
}

void element_locate(const struct element *element, struct error *error)
{
    char place[ERROR_MESSAGE_MAX] = "";

    for (; element->parent; element = element->parent) {
        AUTO_FREE char *inner = xstrdup(place);

        if (element->name)
            text_format(place, sizeof(place), "%s%s%s", element->parent->parent ? "." : "",
                        element->name, inner);
        else
            text_format(place, sizeof(place), "[%zu]%s", element->index, inner);
    }
    if (*place)
        error_wrap(error, "%s", place);
}

static bool is_among(const char *text, const char *const *names)
{
    while (*names && !text_equal(text, *names))
        names++;
    return *names;
}

int element_check_object(const struct element *object, const char *const *names,
                         struct error *error)
{
    AUTO_BUFFER struct buffer known = {0};
    const char *name;
    json_t *value;

    if (!json_is_object(object->value))
        return REFUSE(object, error, object->value ? "must be an object" : "is required");
    json_object_foreach (object->value, name, value) {
        if (is_among(name, names))
            continue;
        for (; *names; names++)
            buffer_printf(&known, "%s%s", known.length ? ", " : "", *names);
        return REFUSE(object, error, "\"%.64s\" is not one of its members (%s)", name,
                      buffer_text(&known));
    }
    return 0;
}

int element_check_array(const struct element *array, size_t min, size_t max, struct error *error)
{
    size_t count = json_array_size(array->value);

    if (!array->value)
        return min ? REFUSE(array, error, "is required") : 0;
    if (!json_is_array(array->value))
        return REFUSE(array, error, "must be an array");
    if (count < min)
        return REFUSE(array, error, "cannot be empty");
    return count > max ? REFUSE(array, error, "has %zu entries; the limit is %zu", count, max) : 0;
}

int element_text(const struct element *element, const char **text, struct error *error)
{
    *text = json_string_value(element->value);
    if (!*text)
        return REFUSE(element, error, element->value ? "must be a string" : "is required");
    if (strlen(*text) != json_string_length(element->value))
        return REFUSE(element, error, "cannot hold a NUL");
    return 0;
}

int element_port(const struct element *element, uint16_t *port, struct error *error)
{
    double number = json_number_value(element->value);

    if (number < 1 || number > UINT16_MAX || number != (uint16_t)number)
        return REFUSE(element, error, "must be a whole number from 1 to %d", UINT16_MAX);
    *port = (uint16_t)number;
    return 0;
}

int element_token(const struct element *element, int (*convert)(int), char *token, size_t max,
                  struct error *error)
{
    const char *text;

    if (element_text(element, &text, error) < 0)
        return -1;
    if (!*text || !text_copy(token, max + 1, text))
        return REFUSE(element, error, "must be 1 to %zu bytes long", max);
    for (char *at = token; *at; at++) {
        if (!isalnum((uint8_t)*at) && !strchr(TOKEN_PUNCTUATION, *at))
            return REFUSE(element, error, "\"%s\" has a character that HTTP does not allow there",
                          text);
        *at = (char)convert((uint8_t)*at);
    }
    return 0;
}

json_t *normal_put(json_t *object, const char *name, json_t *value)
{
    CHECK(json_object_set_new(object, name, value) == 0);
    return value;
}

const char *normal_put_text(json_t *object, const char *name, const char *text)
{
    return json_string_value(normal_put(object, name, json_string(text)));
}

json_t *normal_append(json_t *array, json_t *value)
{
    CHECK(json_array_append_new(array, value) == 0);
    return value;
}
