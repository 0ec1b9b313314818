#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void check_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
    abort();
}

static void *allocated(void *memory)
{
    CHECK(memory != NULL);
    return memory;
}

void *xzalloc(size_t size)
{
    return allocated(calloc(1, GREATER(size, 1)));
}

void *xrealloc(void *memory, size_t size)
{
    return allocated(realloc(memory, GREATER(size, 1)));
}

char *xstrdup(const char *text)
{
    return allocated(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return allocated(strndup(text, length));
}

char *xvprintf(const char *format, va_list arguments)
{
    char *text;

    CHECK(vasprintf(&text, format, arguments) >= 0);
    return text;
}

char *xprintf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = xvprintf(format, arguments);
    va_end(arguments);
    return text;
}

void free_wiped(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}
