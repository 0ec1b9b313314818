#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

#define LOG_LINE_MAX 2048

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"info", "warning", "error"};
    char message[LOG_LINE_MAX];
    char now[TIMESTAMP_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_make_printable(message);
    clock_format(now, clock_wall_ms());
    fprintf(stderr, "%s %s: %s\n", now, names[level], message);
}
