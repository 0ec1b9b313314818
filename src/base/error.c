#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Messages quote input and are cut to fit, yet must be fit for JSON, logs and terminals. */
VPRINTF(3)
static void compose(struct error *error, const char *cause, const char *format, va_list arguments)
{
    char message[ERROR_MESSAGE_MAX];

    vsnprintf(message, sizeof(message), format, arguments);
    if (cause) {
        size_t length = strlen(message);
        text_format(message + length, sizeof(message) - length, ": %s", cause);
    }
    text_make_printable(message);
    text_copy(error->message, sizeof(error->message), message);
}

void error_set(struct error *error, enum error_code code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
    error->code = code;
    memset(error->details, 0, sizeof(error->details));
}

void error_set_errno(struct error *error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;

    va_start(arguments, format);
    compose(error, strerror(cause), format, arguments);
    va_end(arguments);
    error->code = cause == ENOSPC || cause == EDQUOT ? ERROR_DISK_FULL : ERROR_INTERNAL;
    memset(error->details, 0, sizeof(error->details));
    errno = cause;
}

void error_wrap(struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(error, error->message, format, arguments);
    va_end(arguments);
}

void error_add_detail(struct error *error, const char *key, const char *value)
{
    size_t count = 0;

    while (count < ERROR_DETAILS_MAX && error->details[count].key)
        count++;
    CHECK(count < ERROR_DETAILS_MAX);
    error->details[count] = (struct error_detail){key, value};
}

bool error_has_reason(const struct error *error, const char *reason)
{
    for (size_t i = 0; i < ERROR_DETAILS_MAX && error->details[i].key; i++) {
        if (text_equal(error->details[i].key, "reason"))
            return text_equal(error->details[i].value, reason);
    }
    return false;
}
