/* What the client prints. Text from a server or a guest never reaches a terminal as it came. */
#pragma once

#include "cli/arguments.h"

/* One line on standard error. */
void print_complaint(const char *format, ...) PRINTF(1);
void print_line(const char *text);
void print_json(const json_t *value);

/* The value for --json, and otherwise the line. */
void print_result(const json_t *value, const char *line, const struct arguments *arguments);

struct column {
    const char *heading;
    const char *field;
    const char *subfield; /* of `field`, if that is an object */
};

/* Prints an array of objects as a table, or as --json or --quiet ask. */
void print_list(const json_t *items, const struct column *columns, size_t column_count,
                const struct arguments *arguments);

/* The same for one object, which --json prints as it is. */
void print_record(const json_t *item, const struct column *columns, size_t column_count,
                  const struct arguments *arguments);
