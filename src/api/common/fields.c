#include "api/common/fields.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "api/common/duration.h"
#include "api/common/timestamp.h"
#include "base/crypto.h"
#include "base/text.h"

struct map_limits {
    size_t entries;
    size_t key;
    size_t value;
    size_t total;
};

static const struct map_limits env_limits = {ENV_ENTRIES_MAX, ENV_NAME_MAX, ENV_VALUE_MAX,
                                             ENV_TOTAL_MAX};
static const struct map_limits metadata_limits = {64, 128, KIB(1), KIB(16)};

void field_error(struct error *error, enum error_code code, const char *field, const char *format,
                 ...)
{
    char problem[ERROR_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(problem, sizeof(problem), format, arguments);
    va_end(arguments);
    error_set(error, code, "`%s` %s", field, problem);
    error_add_detail(error, "field", field);
}

/* Follows the path as far as objects lead. *rest is what is left of it, or NULL at its end. */
static json_t *follow(json_t *value, const char *path, const char **rest)
{
    while (path && json_is_object(value)) {
        size_t length = strcspn(path, ".");

        value = json_object_getn(value, path, length);
        path = path[length] ? path + length + 1 : NULL;
    }
    *rest = path;
    return json_is_null(value) ? NULL : value;
}

json_t *field_get(json_t *body, const char *field)
{
    const char *rest;
    json_t *member = follow(body, field, &rest);

    return rest ? NULL : member;
}

/* 1 and the member, or 0 if it is absent. JSON_TRUE stands for both booleans. */
static int find(json_t *body, const char *field, json_type type, json_t **member,
                struct error *error)
{
    static const char *const type_names[] = {
        [JSON_OBJECT] = "an object",   [JSON_ARRAY] = "an array",     [JSON_STRING] = "a string",
        [JSON_INTEGER] = "an integer", [JSON_TRUE] = "true or false",
    };
    const char *rest;
    json_t *found = follow(body, field, &rest);

    if (!found)
        return 0;
    if (rest)
        return FAIL_FIELD(error, ERROR_MISFIT, field, "must be inside an object");
    if ((json_is_boolean(found) ? JSON_TRUE : json_typeof(found)) != type)
        return FAIL_FIELD(error, ERROR_MISFIT, field, "must be %s", type_names[type]);
    *member = found;
    return 1;
}

int field_require(json_t *body, const char *field, struct error *error)
{
    return field_get(body, field) ? 0 : FAIL_FIELD(error, ERROR_MISFIT, field, "is required");
}

int field_text(json_t *body, const char *field, size_t min, size_t max, const char **value,
               struct error *error)
{
    json_t *member;
    int found = find(body, field, JSON_STRING, &member, error);
    if (found <= 0)
        return found;

    size_t length = json_string_length(member);
    if (length < min || length > max)
        return FAIL_FIELD(error, ERROR_INVALID, field, "must be %zu to %zu bytes long, not %zu",
                          min, max, length);
    *value = json_string_value(member);
    return 0;
}

int field_integer(json_t *body, const char *field, int64_t min, int64_t max, int64_t *value,
                  struct error *error)
{
    json_t *member;
    int found = find(body, field, JSON_INTEGER, &member, error);
    if (found <= 0)
        return found;

    int64_t number = json_integer_value(member);
    if (number < min || number > max)
        return FAIL_FIELD(error, ERROR_INVALID, field,
                          "must be from %" PRId64 " to %" PRId64 ", not %" PRId64, min, max,
                          number);
    *value = number;
    return 0;
}

int field_boolean(json_t *body, const char *field, bool *value, struct error *error)
{
    json_t *member;
    int found = find(body, field, JSON_TRUE, &member, error);
    if (found <= 0)
        return found;

    *value = json_is_true(member);
    return 0;
}

int field_object(json_t *body, const char *field, json_t **value, struct error *error)
{
    return find(body, field, JSON_OBJECT, value, error) < 0 ? -1 : 0;
}

int field_array(json_t *body, const char *field, size_t min, size_t max, json_t **value,
                struct error *error)
{
    json_t *member;
    int found = find(body, field, JSON_ARRAY, &member, error);
    if (found <= 0)
        return found;

    size_t count = json_array_size(member);
    if (count < min || count > max)
        return FAIL_FIELD(error, ERROR_INVALID, field, "must have %zu to %zu items, not %zu", min,
                          max, count);
    *value = member;
    return 0;
}

int field_choice(json_t *body, const char *field, const char *const *choices, int *value,
                 struct error *error)
{
    json_t *member;
    int found = find(body, field, JSON_STRING, &member, error);
    if (found <= 0)
        return found;

    AUTO_BUFFER struct buffer listed = {0};
    for (int i = 0; choices[i]; i++) {
        if (text_equal(choices[i], json_string_value(member))) {
            *value = i;
            return 0;
        }
        buffer_printf(&listed, "%s%s", i > 0 ? ", " : "", choices[i]);
    }
    return FAIL_FIELD(error, ERROR_MISFIT, field, "must be one of: %s", buffer_text(&listed));
}

int field_check_policy_change(json_t *body, const char *mode, const char *policy,
                              struct error *error)
{
    static const char *const modes[] = {"set", "inherit_template_default", NULL};
    int choice = -1;

    if (field_choice(body, mode, modes, &choice, error) < 0)
        return -1;
    if (choice < 0)
        return FAIL_FIELD(error, ERROR_MISFIT, mode,
                          "is required: send {\"mode\": \"set\", \"policy\": {...}}");
    if (choice == 0)
        return field_require(body, policy, error);
    if (field_get(body, policy))
        return FAIL_FIELD(error, ERROR_MISFIT, policy, "needs the mode \"set\"");
    return 0;
}

int field_duration(json_t *body, const char *field, int64_t *milliseconds, struct error *error)
{
    json_t *member;
    int found = find(body, field, JSON_STRING, &member, error);
    if (found <= 0)
        return found;

    if (!duration_parse(json_string_value(member), milliseconds))
        return FAIL_FIELD(error, ERROR_MISFIT, field,
                          "must be a positive number and one unit (s, m, h or d), as in \"30s\"");
    return 0;
}

int field_time(json_t *body, const char *field, int64_t *wall_ms, struct error *error)
{
    json_t *member;
    int found = find(body, field, JSON_STRING, &member, error);

    if (found > 0 && !timestamp_parse(json_string_value(member), wall_ms))
        return FAIL_FIELD(error, ERROR_MISFIT, field,
                          "must be a time such as \"2030-01-31T12:00:00Z\"");
    return LESSER(found, 0);
}

int field_base64(json_t *body, const char *field, size_t max, struct buffer *value,
                 struct error *error)
{
    json_t *member;
    int found = find(body, field, JSON_STRING, &member, error);
    if (found <= 0)
        return found;

    size_t before = value->length;
    if (!base64_decode(value, span_of(json_string_value(member), json_string_length(member))))
        return FAIL_FIELD(error, ERROR_INVALID, field, "is not standard, padded base64");
    if (value->length - before > max)
        return FAIL_FIELD(error, ERROR_INVALID, field, "must decode to at most %zu bytes", max);
    return 0;
}

const char *path_without_tilde(const char *path)
{
    if (text_equal(path, "~") || text_after(path, "~/"))
        path += 1 + strspn(path + 1, "/");
    return *path ? path : ".";
}

static int check_map_size(json_t *map, const char *field, const struct map_limits *limits,
                          struct error *error)
{
    size_t total = 0;
    const char *key;
    json_t *value;

    if (json_object_size(map) > limits->entries)
        return FAIL_FIELD(error, ERROR_INVALID, field, "has more than %zu entries",
                          limits->entries);
    json_object_foreach (map, key, value) {
        size_t size = json_is_string(value) ? json_string_length(value) : sizeof(int64_t);

        if (strlen(key) > limits->key)
            return FAIL_FIELD(error, ERROR_INVALID, field, "has a key of more than %zu bytes",
                              limits->key);
        if (size > limits->value)
            return FAIL_FIELD(error, ERROR_INVALID, field,
                              "has a value of more than %zu bytes for \"%s\"", limits->value, key);
        total += strlen(key) + size;
    }
    if (total > limits->total)
        return FAIL_FIELD(error, ERROR_INVALID, field, "holds more than %zu bytes in all",
                          limits->total);
    return 0;
}

static bool is_shell_name(const char *name)
{
    const char *end = name;

    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    return end > name && !*end && !isdigit((unsigned char)*name);
}

int field_env(json_t *body, const char *field, enum env_names names, json_t **value,
              struct error *error)
{
    json_t *map;
    const char *name;
    json_t *entry;
    int found = find(body, field, JSON_OBJECT, &map, error);
    if (found <= 0)
        return found;

    json_object_foreach (map, name, entry) {
        if (!json_is_string(entry))
            return FAIL_FIELD(error, ERROR_MISFIT, field, "must have a string for \"%s\"", name);
        if (names == ENV_NAMES_SHELL && !is_shell_name(name))
            return FAIL_FIELD(error, ERROR_MISFIT, field,
                              "names must match [A-Za-z_][A-Za-z0-9_]*, unlike \"%s\"", name);
        if (!*name || strchr(name, '='))
            return FAIL_FIELD(error, ERROR_INVALID, field,
                              "names must not be empty or contain '='");
    }
    if (check_map_size(map, field, &env_limits, error) < 0)
        return -1;
    *value = map;
    return 0;
}

int field_metadata(json_t *body, const char *field, json_t **value, struct error *error)
{
    json_t *map;
    const char *key;
    json_t *entry;
    int found = find(body, field, JSON_OBJECT, &map, error);
    if (found <= 0)
        return found;

    json_object_foreach (map, key, entry) {
        if (!json_is_string(entry) && !json_is_integer(entry) && !json_is_boolean(entry))
            return FAIL_FIELD(error, ERROR_MISFIT, field,
                              "must have a string, an integer or a boolean for \"%s\"", key);
    }
    if (check_map_size(map, field, &metadata_limits, error) < 0)
        return -1;
    *value = map;
    return 0;
}
