#include "api/common/body.h"

#include "api/common/fields.h"
#include "base/text.h"

static void skip_string(struct span *text)
{
    uint8_t byte;

    while (span_take_u8(text, &byte) && byte != '"') {
        if (byte == '\\' && !span_take_u8(text, &byte))
            return;
    }
}

/* Runs before the parser, which would spend stack and memory on the whole text. */
static int check_complexity(struct span text, struct error *error)
{
    size_t depth = 0;
    size_t values = 0;
    uint8_t byte;

    while (span_take_u8(&text, &byte)) {
        bool opens = byte == '{' || byte == '[';

        if (byte == '"')
            skip_string(&text);
        if ((byte == '}' || byte == ']') && depth > 0)
            depth--;
        if (opens && ++depth > BODY_DEPTH_MAX)
            return FAIL(error, ERROR_INVALID, "the JSON body is nested more than %d levels deep",
                        BODY_DEPTH_MAX);
        if ((opens || byte == ',') && ++values > BODY_VALUES_MAX)
            return FAIL(error, ERROR_INVALID, "the JSON body holds more than %d values",
                        BODY_VALUES_MAX);
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): BODY_DEPTH_MAX bounds it.
static bool holds_nul(json_t *value)
{
    const char *key;
    size_t index;
    json_t *inner;

    json_object_foreach (value, key, inner) {
        if (holds_nul(inner))
            return true;
    }
    json_array_foreach (value, index, inner) {
        if (holds_nul(inner))
            return true;
    }
    return json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value);
}

/* JSON has one kind of number: 2.0 is an integer to its schemas, and clients do write it. */
// NOLINTNEXTLINE(misc-no-recursion): BODY_DEPTH_MAX bounds it.
static json_t *with_whole_numbers_as_integers(json_t *value)
{
    double number = json_real_value(value);
    const char *key;
    size_t index;
    json_t *inner;

    if (json_is_real(value) && number >= -0x1p63 && number < 0x1p63 &&
        number == (double)(json_int_t)number)
        return json_integer((json_int_t)number);
    json_object_foreach (value, key, inner)
        json_object_set_new(value, key, with_whole_numbers_as_integers(inner));
    json_array_foreach (value, index, inner)
        json_array_set_new(value, index, with_whole_numbers_as_integers(inner));
    return json_incref(value);
}

int body_parse(struct span text, json_t **body, struct error *error)
{
    json_error_t syntax;
    const char *field;
    json_t *member;

    *body = NULL;
    span_skip_prefix(&text, BYTE_ORDER_MARK);
    if (text.length == 0)
        return FAIL(error, ERROR_INVALID, "the body is empty; it must be a JSON object");
    if (check_complexity(text, error) < 0)
        return -1;

    /* NUL is let through the parser only so that the refusal can name the field. */
    *body = json_loadb((const char *)text.data, text.length,
                       JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &syntax);
    if (!*body)
        return FAIL(error, ERROR_INVALID, "the body is not valid JSON: line %d, column %d: %s",
                    syntax.line, syntax.column, syntax.text);
    if (!json_is_object(*body))
        return FAIL(error, ERROR_MISFIT, "the body must be a JSON object");
    json_object_foreach (*body, field, member) {
        if (holds_nul(member))
            return FAIL_FIELD(error, ERROR_INVALID, field, "must not contain a NUL character");
    }
    json_decref(with_whole_numbers_as_integers(*body));
    return 0;
}
