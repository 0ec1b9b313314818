#include "base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"

#define LOG_TEXT_MAX 2048

const char *const log_level_names[LOG_LEVEL_COUNT] = {"info", "warning", "error"};

static struct log_config config;

void log_configure(struct log_config wanted)
{
    config = wanted;
}

static void append_text(struct buffer *line, const char *text, bool in_quotes)
{
    char printable[LOG_TEXT_MAX];

    text_copy(printable, sizeof(printable), text);
    text_make_printable(printable);
    if (!in_quotes) {
        buffer_append_span(line, span_of_text(printable));
        return;
    }
    buffer_append_u8(line, '"');
    for (const char *letter = printable; *letter; letter++) {
        if (*letter == '"' || *letter == '\\')
            buffer_append_u8(line, '\\');
        buffer_append(line, letter, 1);
    }
    buffer_append_u8(line, '"');
}

static void append_field(struct buffer *line, const struct log_field *field)
{
    if (!field->is_number && !(field->text && *field->text))
        return;
    buffer_printf(line, config.as_json ? ",\"%s\":" : " %s=", field->name);
    if (field->is_number)
        buffer_printf(line, "%" PRId64, field->number);
    else
        append_text(line, field->text, config.as_json || strpbrk(field->text, " \"\\="));
}

void log_write_fields(enum log_level level, const char *message, const struct log_field *fields)
{
    AUTO_BUFFER struct buffer line = {0};
    char now[TIMESTAMP_SIZE];

    if (level < config.least)
        return;
    clock_format(now, clock_wall_ms());
    buffer_printf(
        &line, config.as_json ? "{\"time\":\"%s\",\"level\":\"%s\",\"message\":" : "%s %s: ", now,
        log_level_names[level]);
    append_text(&line, message, config.as_json);
    for (; fields->name; fields++)
        append_field(&line, fields);
    buffer_printf(&line, config.as_json ? "}\n" : "\n");
    fputs(buffer_text(&line), stderr);
}

void log_write(enum log_level level, const char *format, ...)
{
    char message[LOG_TEXT_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    log_write_fields(level, message, &(struct log_field){0});
}
