#include "http/target.h"

#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

/* The byte that the escape at `text` stands for, or 0. */
static uint8_t escaped_byte(const char *text)
{
    int high = text_hex_digit((uint8_t)text[1]);
    int low = high < 0 ? -1 : text_hex_digit((uint8_t)text[2]);

    return low < 0 ? 0 : (uint8_t)(high << 4 | low);
}

bool http_percent_decode(char *text)
{
    char *to = text;

    for (; *text; to++) {
        bool is_escape = *text == '%';

        *to = (char)(is_escape ? escaped_byte(text) : *text);
        if (*to == '\0')
            return false;
        text += is_escape ? strlen("%20") : 1;
    }
    *to = '\0';
    return true;
}

void http_percent_encode(struct buffer *to, const char *text)
{
    static const char unreserved[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";

    for (; *text; text++) {
        if (strchr(unreserved, *text))
            buffer_append(to, text, 1);
        else
            buffer_printf(to, "%%%02X", (uint8_t)*text);
    }
}

/* Bytes above ASCII pass: curl sends them as they were typed. */
static int check_characters(const char *text, struct error *error)
{
    for (; *text; text++) {
        if ((uint8_t)*text <= ' ' || *text == 0x7f || *text == '#')
            return FAIL(error, ERROR_INVALID, "the URL has a character that must be escaped");
        if (*text == '%' && escaped_byte(text) == 0)
            return FAIL(error, ERROR_INVALID, "the URL has a broken percent escape, or %%00");
    }
    return 0;
}

const char *http_target_local(const char *text)
{
    static const char *const schemes[] = {"http://", "https://"};

    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
        if (strncasecmp(text, schemes[i], strlen(schemes[i])) != 0)
            continue;
        const char *host = text + strlen(schemes[i]);
        size_t length = strcspn(host, "/?@\\");
        return length > 0 && host[length] != '@' && host[length] != '\\' ? host + length : NULL;
    }
    return text[0] == '/' ? text : NULL;
}

static int parse_query(struct http_target *target, char *query, struct error *error)
{
    for (char *plus = strchr(query, '+'); plus; plus = strchr(plus, '+'))
        *plus = ' ';
    while (query) {
        char *value = strsep(&query, "&");

        if (*value == '\0')
            continue;
        if (target->parameter_count == HTTP_PARAMETERS_MAX)
            return FAIL(error, ERROR_INVALID, "the URL has more than %d parameters",
                        HTTP_PARAMETERS_MAX);
        char *name = strsep(&value, "=");
        CHECK(http_percent_decode(name) && (!value || http_percent_decode(value)));
        target->parameters[target->parameter_count++] =
            (struct http_parameter){name, value ? value : ""};
    }
    return 0;
}

int http_target_parse_path(struct http_target *target, const char *text, struct error *error)
{
    const char *local = http_target_local(text);

    *target = (struct http_target){.path = ""};
    if (!local)
        return FAIL(error, ERROR_INVALID, "the request's target must be a path or an HTTP URL");
    target->text = xstrdup(local);
    target->text[strcspn(local, "?")] = '\0';
    target->path = *target->text ? target->text : "/";
    return 0;
}

int http_target_parse(struct http_target *target, const char *text, struct error *error)
{
    *target = (struct http_target){.path = ""};
    if (check_characters(text, error) < 0 || http_target_parse_path(target, text, error) < 0)
        return -1;
    /* The query is still there, behind the path's NUL. */
    return strchr(text, '?') ? parse_query(target, strchr(target->text, '\0') + 1, error) : 0;
}

void http_target_release(struct http_target *target)
{
    free(target->text);
    *target = (struct http_target){0};
}

const char *http_target_parameter(const struct http_target *target, const char *name)
{
    for (size_t i = 0; i < target->parameter_count; i++) {
        if (text_equal(target->parameters[i].name, name))
            return target->parameters[i].value;
    }
    return NULL;
}
