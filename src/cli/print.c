#include "cli/print.h"

#include <stdarg.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/utf8.h"

#define COLUMN_GAP 2

void print_complaint(const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list values;

    va_start(values, format);
    CHECK(vasprintf(&text, format, values) >= 0);
    va_end(values);
    text_make_printable(text);
    fprintf(stderr, "airlock: %s\n", text);
}

void print_line(const char *text)
{
    AUTO_FREE char *printable = xstrdup(text);

    text_make_printable(printable);
    puts(printable);
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

void print_result(const json_t *value, const char *line, const struct arguments *arguments)
{
    if (arguments->wants_json)
        print_json(value);
    else
        print_line(line);
}

static char *join_strings(const json_t *array)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t index;
    json_t *item;

    json_array_foreach (array, index, item)
        buffer_printf(&text, "%s%s", index > 0 ? "," : "", json_string_value(item) ?: "?");
    return xstrdup(buffer_text(&text));
}

/* The heading, when `item` is NULL. */
static char *cell_text(const json_t *item, const struct column *column)
{
    const json_t *value = json_object_get(item, column->field);
    char *text;

    if (!item)
        return xstrdup(column->heading);
    if (column->subfield)
        value = json_object_get(value, column->subfield);
    if (json_is_integer(value))
        return xprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_boolean(value))
        return xstrdup(json_is_true(value) ? "yes" : "no");
    if (json_array_size(value) > 0)
        text = join_strings(value);
    else
        text = xstrdup(json_string_length(value) > 0 ? json_string_value(value) : "-");
    text_make_printable(text);
    return text;
}

static int column_width(const json_t *items, const struct column *column)
{
    int width = (int)utf8_length(column->heading);

    for (size_t row = 0; row < json_array_size(items); row++) {
        AUTO_FREE char *text = cell_text(json_array_get(items, row), column);

        width = GREATER(width, (int)utf8_length(text));
    }
    return width;
}

static void print_row(const json_t *item, const struct column *columns, const int *widths,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *text = cell_text(item, &columns[i]);

        printf("%s%*s", text, i + 1 < count ? widths[i] - (int)utf8_length(text) + COLUMN_GAP : 0,
               "");
    }
    putchar('\n');
}

void print_list(const json_t *items, const struct column *columns, size_t column_count,
                const struct arguments *arguments)
{
    AUTO_FREE int *widths = xzalloc(column_count * sizeof(int));

    if (arguments->wants_json) {
        print_json(items);
        return;
    }
    for (size_t i = 0; i < column_count; i++)
        widths[i] = column_width(items, &columns[i]);
    if (!arguments->is_quiet)
        print_row(NULL, columns, widths, column_count);
    for (size_t row = 0; row < json_array_size(items); row++)
        print_row(json_array_get(items, row), columns, widths,
                  arguments->is_quiet ? 1 : column_count);
}

void print_record(const json_t *item, const struct column *columns, size_t column_count,
                  const struct arguments *arguments)
{
    AUTO_JSON json_t *rows = json_pack("[O]", item);

    if (arguments->wants_json)
        print_json(item);
    else
        print_list(rows, columns, column_count, arguments);
}
