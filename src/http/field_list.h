/* Lists of header fields, and which fields never cross a proxy. No I/O; trusts nothing. */
#pragma once

#include "http/head.h"
#include "proto/field_name.h"

#define NO_LENGTH (-1)

/* It owns its text. A zeroed list is empty. */
struct field_list {
    struct http_field *items;
    size_t count;
    size_t size; /* of all the names and values that were added */
};

void field_list_add_bytes(struct field_list *list, struct span name, struct span value);
void field_list_add(struct field_list *list, const char *name, const char *value);
/* Adds Content-Length, unless it is NO_LENGTH. */
void field_list_add_length(struct field_list *list, int64_t length);
/* The name may be in any letter case. */
const char *field_list_find(const struct field_list *list, const char *name);
/* Removes those that are among the names, as field_is_among sees it. */
void field_list_remove(struct field_list *list, const char *const *names);
void field_list_release(struct field_list *list);
#define AUTO_FIELDS __attribute__((cleanup(field_list_release)))

/*
 * Adds the fields that are meant for the far end: not those of the connection or the framing, and
 * not those that a Connection field names.
 */
void field_list_add_end_to_end(struct field_list *list, const struct http_field *fields,
                               size_t count);
