#include "http/field_list.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"

#define FIELDS_PER_ALLOCATION 16

static const char *const hop_by_hop[] = {
    "connection",
    "content-length",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
    NULL,
};

void field_list_add_bytes(struct field_list *list, struct span name, struct span value)
{
    char *text = xzalloc(name.length + value.length + 2);

    memcpy(text, name.data, name.length);
    memcpy(text + name.length + 1, value.data, value.length);
    if (list->count % FIELDS_PER_ALLOCATION == 0)
        list->items =
            xrealloc(list->items, (list->count + FIELDS_PER_ALLOCATION) * sizeof(*list->items));
    list->items[list->count++] = (struct http_field){text, text + name.length + 1};
    list->size += name.length + value.length;
}

void field_list_add(struct field_list *list, const char *name, const char *value)
{
    field_list_add_bytes(list, span_of_text(name), span_of_text(value));
}

void field_list_add_length(struct field_list *list, int64_t length)
{
    char digits[sizeof("9223372036854775807")];

    if (length == NO_LENGTH)
        return;
    text_format(digits, sizeof(digits), "%" PRId64, length);
    field_list_add(list, "Content-Length", digits);
}

const char *field_list_find(const struct field_list *list, const char *name)
{
    return fields_find(list->items, list->count, name);
}

void field_list_remove(struct field_list *list, const char *const *names)
{
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++) {
        if (field_is_among(list->items[i].name, names))
            free((char *)list->items[i].name);
        else
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

void field_list_release(struct field_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free((char *)list->items[i].name);
    free(list->items);
    *list = (struct field_list){0};
}

void field_list_add_end_to_end(struct field_list *list, const struct http_field *fields,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fields[i].name[0] != ':' && !field_is_among(fields[i].name, hop_by_hop) &&
            !fields_list_item(fields, count, "Connection", fields[i].name))
            field_list_add(list, fields[i].name, fields[i].value);
    }
}
