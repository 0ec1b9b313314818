/* How templates, tags and releases are spelled. */
#include "base/text.h"
#include "core/snapshot.h"
#include "core/template.h"

#define BASE_ALIAS "seed"
#define NAME_LENGTH_MAX 255
#define TAG_LENGTH_MAX 128
#define DIGEST_DIGITS_MIN 12
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

static bool consists_of(const char *text, const char *characters, size_t least, size_t most)
{
    size_t length = strspn(text, characters);

    return text[length] == '\0' && length >= least && length <= most;
}

static bool is_tag(const char *text)
{
    return consists_of(text, NAME_CHARACTERS, 1, TAG_LENGTH_MAX) && !strchr(".-", text[0]);
}

static bool is_release(const char *suffix)
{
    const char *tag = text_after(suffix, ":");
    const char *sha256 = text_after(suffix, "@sha256:");
    const char *digits = sha256 ? sha256 : text_after(suffix, "@blake3:");

    if (tag)
        return is_tag(tag);
    return digits &&
           consists_of(digits, "0123456789abcdef", DIGEST_DIGITS_MIN, SHA256_HEX_SIZE - 1);
}

bool template_reference_is_valid(const char *reference)
{
    size_t length = strspn(reference, NAME_CHARACTERS);
    bool is_dots = length <= 2 && strspn(reference, ".") == length;

    return !is_dots && length <= NAME_LENGTH_MAX &&
           (reference[length] == '\0' || is_release(reference + length));
}

const char *template_real_name(const char *name)
{
    return text_equal(name, BASE_ALIAS) ? TEMPLATE_BASE : name;
}

bool template_name_is_built_in(const char *name)
{
    return text_equal(template_real_name(name), TEMPLATE_BASE) ||
           text_equal(name, TEMPLATE_INTERPRETER);
}

bool template_reference_is_interpreter(const char *reference)
{
    const char *rest = text_after(reference, TEMPLATE_INTERPRETER);

    return rest && (*rest == '\0' || *rest == ':' || *rest == '@');
}

int template_check_name(const char *name, struct error *error)
{
    if (!template_reference_is_valid(name) || strpbrk(name, ":@") ||
        text_after(name, SNAPSHOT_ID_PREFIX))
        return FAIL(error, ERROR_INVALID,
                    "a template's name is 1 to %d letters, digits, '.', '_' or '-', and does not "
                    "begin with " SNAPSHOT_ID_PREFIX,
                    NAME_LENGTH_MAX);
    if (template_name_is_built_in(name))
        return FAIL(error, ERROR_INVALID, "'%s' is the name of a built-in template", name);
    return 0;
}

int template_check_tags(json_t *tags, struct error *error)
{
    size_t index;
    json_t *tag;

    json_array_foreach (tags, index, tag) {
        if (!json_is_string(tag) || !is_tag(json_string_value(tag)))
            return FAIL(
                error, ERROR_INVALID,
                "a tag is 1 to %d letters, digits, '.', '_' or '-', and begins with neither "
                "'.' nor '-'",
                TAG_LENGTH_MAX);
    }
    return 0;
}
