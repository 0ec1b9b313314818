#include "cli/config_file.h"

#include <ctype.h>

#include "base/text.h"

#define BLANKS " \t"
/* It comes with text from web pages, and would silently become part of a path. */
#define NO_BREAK_SPACE "\xc2\xa0"

struct config_file config_file_of(char *text, size_t length)
{
    size_t skipped = text_after(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;

    return (struct config_file){text + skipped, text + length};
}

/* NULL if the line holds a NUL. */
static char *take_line(struct config_file *file)
{
    char *line = file->rest;
    char *end = line + strcspn(line, "\r\n");

    file->line++;
    if (!*end && end != file->end)
        return NULL;
    file->rest = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
    *end = '\0';
    return line;
}

static char *skip_blanks(char *text)
{
    return text + strspn(text, BLANKS);
}

static bool is_over(char *rest)
{
    rest = skip_blanks(rest);
    return !*rest || *rest == '#';
}

static int read_quoted(char *text, char **value, struct error *error)
{
    char *end = strchr(text + 1, *text);

    if (!end)
        return FAIL(error, ERROR_INVALID, "the closing %c is missing", *text);
    if (!is_over(end + 1))
        return FAIL(error, ERROR_INVALID, "only a comment may follow the closing %c", *text);
    *end = '\0';
    *value = text + 1;
    return 0;
}

/* A '#' starts a comment only after a blank, so that a path may hold one. */
static char *read_bare(char *text)
{
    char *end = text;

    while (*end && !(isblank((unsigned char)*end) && is_over(end)))
        end += GREATER(strspn(end, BLANKS), 1);
    *end = '\0';
    return skip_blanks(text);
}

static int read_entry(char *key, struct config_entry *entry, struct error *error)
{
    char *key_end = key + strcspn(key, BLANKS "=");
    char *equals = skip_blanks(key_end);

    if (key_end == key || *equals != '=')
        return FAIL(error, ERROR_INVALID, "expected KEY = VALUE, as in `listen = 127.0.0.1:8080`");
    *key_end = '\0';
    for (char *underscore; (underscore = strchr(key, '_'));)
        *underscore = '-';
    entry->key = text_make_lower(key);

    char *start = skip_blanks(equals + 1);
    if (*start == '"' || *start == '\'')
        return read_quoted(start, &entry->value, error);
    entry->value = read_bare(equals + 1);
    if (strstr(entry->value, NO_BREAK_SPACE))
        return FAIL(error, ERROR_INVALID, "the value has a no-break space; retype it, or quote it");
    return 0;
}

int config_file_next(struct config_file *file, struct config_entry *entry, struct error *error)
{
    while (file->rest != file->end) {
        char *line = take_line(file);

        if (!line)
            return FAIL(error, ERROR_INVALID, "there is a NUL byte; save the file as UTF-8");
        if (!is_over(line))
            return read_entry(skip_blanks(line), entry, error) < 0 ? -1 : 1;
    }
    return 0;
}
