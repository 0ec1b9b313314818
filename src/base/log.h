/* One line on standard error per event, as text or as JSON. Control characters are replaced. */
#pragma once

#include "base/macro.h"

enum log_level {
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
    LOG_LEVEL_COUNT,
};

extern const char *const log_level_names[LOG_LEVEL_COUNT];

/* Zeroed, it is what a process starts with. */
struct log_config {
    enum log_level least;
    bool as_json;
};

/* Before the process has threads. */
void log_configure(struct log_config wanted);

struct log_field {
    const char *name;
    const char *text; /* NULL or "" leaves the field out */
    bool is_number;
    int64_t number;
};

#define LOG_TEXT(name, text) ((struct log_field){name, text})
#define LOG_NUMBER(name, value) ((struct log_field){name, .is_number = true, (int64_t)(value)})

/* `fields` ends with a zeroed one. */
void log_write_fields(enum log_level level, const char *message, const struct log_field *fields);
void log_write(enum log_level level, const char *format, ...) PRINTF(2);

#define log_event(level, message, ...)                                                             \
    log_write_fields(level, message, (const struct log_field[]){__VA_ARGS__, {0}})
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
