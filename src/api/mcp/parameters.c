#include "api/mcp/parameters.h"

#include "api/common/fields.h"
#include "base/text.h"

static json_t *describe(const struct parameter *parameter)
{
    if (parameter->type == PARAMETER_INTEGER)
        return json_pack("{ss ss sI sI sI}", "type", "integer", "description",
                         parameter->description, "minimum", (json_int_t)parameter->min, "maximum",
                         (json_int_t)parameter->max, "default", (json_int_t)parameter->usual);

    json_t *choices = parameter->choices ? json_array() : NULL;
    for (size_t i = 0; choices && parameter->choices[i]; i++)
        json_array_append_new(choices, json_string(parameter->choices[i]));
    return json_pack("{ss ss so*}", "type", "string", "description", parameter->description, "enum",
                     choices);
}

json_t *parameters_to_schema(const struct parameter *parameters)
{
    json_t *properties = json_object();
    json_t *required = json_array();

    for (; parameters->name; parameters++) {
        json_object_set_new(properties, parameters->name, describe(parameters));
        if (parameters->is_required)
            json_array_append_new(required, json_string(parameters->name));
    }
    return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}

static int check_one(const struct parameter *parameter, json_t *arguments, struct error *error)
{
    const char *name = parameter->name;
    int64_t number = parameter->usual;
    const char *text;
    int choice;

    if (parameter->is_required && field_require(arguments, name, error) < 0)
        return -1;
    if (parameter->choices)
        return field_choice(arguments, name, parameter->choices, &choice, error);
    if (parameter->type == PARAMETER_TEXT)
        return field_text(arguments, name, (size_t)parameter->min, (size_t)parameter->max, &text,
                          error);
    if (field_integer(arguments, name, parameter->min, parameter->max, &number, error) < 0)
        return -1;
    return json_object_set_new(arguments, name, json_integer(number));
}

static int check_name(const struct parameter *parameters, const char *name, struct error *error)
{
    AUTO_BUFFER struct buffer known = {0};

    for (; parameters->name; parameters++) {
        if (text_equal(parameters->name, name))
            return 0;
        buffer_printf(&known, "%s`%s`", known.length ? ", " : "", parameters->name);
    }
    return FAIL(error, ERROR_INVALID, "this tool has no parameter `%.64s`; it takes %s", name,
                known.length ? buffer_text(&known) : "none");
}

int parameters_check(const struct parameter *parameters, json_t *arguments, struct error *error)
{
    const char *name;
    json_t *value;

    json_object_foreach (arguments, name, value) {
        if (check_name(parameters, name, error) < 0)
            return -1;
    }
    for (; parameters->name; parameters++) {
        if (check_one(parameters, arguments, error) < 0)
            return -1;
    }
    return 0;
}
