#include "base/string_list.h"

#include <stdarg.h>

#include "base/memory.h"

void strings_add(struct buffer *list, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = xvprintf(format, arguments);
    va_end(arguments);
    buffer_append(list, text, strlen(text) + 1);
}

void strings_add_all(struct buffer *list, const char *const *strings)
{
    for (; *strings; strings++)
        buffer_append(list, *strings, strlen(*strings) + 1);
}

char **strings_to_array(struct span list)
{
    const char *text;
    size_t count = 0;

    for (struct span rest = list; span_take_text(&rest, &text);)
        count++;

    char **array = xzalloc((count + 1) * sizeof(*array));
    for (size_t i = 0; span_take_text(&list, &text); i++)
        array[i] = (char *)text;
    return array;
}
