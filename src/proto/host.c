#include "proto/host.h"

#include <ctype.h>

#include "base/text.h"
#include "proto/address.h"

#define LABEL_MAX 63
#define QUOTED_MAX 300
#define DIGITS "0123456789"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz" DIGITS "-_"

static bool copy_in_lower_case(struct span text, char to[HOST_SIZE])
{
    if (text.length >= HOST_SIZE)
        return false;
    for (size_t i = 0; i < text.length; i++) {
        if (!text.data[i])
            return false;
        to[i] = (char)tolower(text.data[i]);
    }
    to[text.length] = '\0';
    return true;
}

static void drop_final_dot(char *name)
{
    char *dot = strrchr(name, '.');

    if (dot && !dot[1])
        *dot = '\0';
}

/* Resolvers and URL parsers read a name that ends in one of these as an IPv4 address. */
static bool is_number(const char *label)
{
    const char *hex = text_after(label, "0x");

    return hex ? !hex[strspn(hex, DIGITS "abcdef")] : !label[strspn(label, DIGITS)];
}

/* Why lower-case text is no name, or NULL. */
static const char *name_problem(const char *name)
{
    if (strlen(name) > HOST_NAME_LENGTH_MAX)
        return "it is longer than 253 bytes";
    for (const char *label = name;;) {
        size_t length = strspn(label, LABEL_CHARACTERS);

        if ((uint8_t)label[length] >= 0x80)
            return "write an international name in its xn-- form";
        if (label[length] == '*')
            return "a wildcard can only be the whole first label, as in *.example.com";
        if (label[length] == ':' || label[length] == '/')
            return "give the name alone, with no scheme, port or path";
        if (label[length] && label[length] != '.')
            return "it may hold only letters, digits, hyphens and dots";
        if (length == 0 || length > LABEL_MAX)
            return "each label must be 1 to 63 bytes long";
        if (!label[length])
            return is_number(label) ? "it ends in a number, as only an address does" : NULL;
        label += length + 1;
    }
}

enum host_kind host_normalize(struct span text, char host[HOST_SIZE])
{
    bool has_brackets = text.length > 2 && text.data[0] == '[' && text.data[text.length - 1] == ']';
    struct address address;

    if (copy_in_lower_case(has_brackets ? span_of(text.data + 1, text.length - 2) : text, host)) {
        if (address_parse(host, &address) && (!has_brackets || strchr(host, ':'))) {
            address_format(&address, host);
            return HOST_ADDRESS;
        }
        drop_final_dot(host);
        if (!has_brackets && !name_problem(host))
            return HOST_NAME;
    }
    host[0] = '\0';
    return HOST_INVALID;
}

static const char *pattern_problem(const char *pattern)
{
    const char *name = text_after(pattern, "*.") ?: pattern;
    const char *problem = name_problem(name);
    size_t length = strlen(name);

    if (problem)
        return problem;
    if (strchr(name, '_'))
        return "it may hold only letters, digits, hyphens and dots";
    if (name[0] == '-' || name[length - 1] == '-' || strstr(name, ".-") || strstr(name, "-."))
        return "a label cannot start or end with a hyphen";
    return strchr(name, '.') ? NULL : "it needs at least two labels, as in example.com";
}

int host_pattern_parse(const char *text, char pattern[HOST_SIZE], struct error *error)
{
    const char *problem = "it is longer than 253 bytes";
    char copy[HOST_SIZE];

    if (copy_in_lower_case(span_trim(span_of_text(text)), copy)) {
        drop_final_dot(copy);
        problem = pattern_problem(copy);
    }
    if (problem)
        return FAIL(error, ERROR_INVALID, "\"%.*s\" is not a host name: %s", QUOTED_MAX, text,
                    problem);
    text_copy(pattern, HOST_SIZE, copy);
    return 0;
}

bool host_pattern_matches(const char *pattern, const char *host)
{
    const char *suffix = text_after(pattern, "*");

    if (!suffix)
        return text_equal(pattern, host);

    size_t length = strlen(host);
    return length > strlen(suffix) && text_equal(host + length - strlen(suffix), suffix);
}
