#include "api/e2b/file_fields.h"

#include <ctype.h>
#include <strings.h>

#include "api/common/fields.h"
#include "base/string_list.h"
#include "base/text.h"

#define METADATA_FIELD_PREFIX "X-Metadata-"

_Static_assert(E2B_METADATA_MAX <= FILE_METADATA_MAX, "a message must hold what clients may send");

int e2b_path_parse(const char *given, const char **path, struct error *error)
{
    if (strlen(given) >= GUEST_PATH_MAX)
        return FAIL(error, ERROR_INVALID, "the path exceeds %d bytes", GUEST_PATH_MAX - 1);
    *path = path_without_tilde(given);
    return 0;
}

static bool is_printable(const char *text)
{
    while (isprint((unsigned char)*text))
        text++;
    return !*text;
}

int e2b_metadata_parse(const struct http_head *head, struct buffer *metadata, struct error *error)
{
    const size_t prefix_length = strlen(METADATA_FIELD_PREFIX);
    char key[E2B_METADATA_KEY_MAX + 1];
    size_t total = 0;

    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++) {
        /* Of a repeated field, the first counts. */
        if (strncasecmp(field->name, METADATA_FIELD_PREFIX, prefix_length) != 0 ||
            http_head_field(head, field->name) != field->value)
            continue;
        if (!text_copy(key, sizeof(key), field->name + prefix_length) || !*key)
            return FAIL(error, ERROR_INVALID, "a key of metadata must have 1 to %d bytes",
                        E2B_METADATA_KEY_MAX);
        text_make_lower(key);
        if (!is_printable(field->value))
            return FAIL(error, ERROR_INVALID, "the metadata \"%s\" must be printable ASCII", key);

        total += strlen(FILE_METADATA_PREFIX) + strlen(key) + strlen(field->value);
        if (total > E2B_METADATA_MAX)
            return FAIL(error, ERROR_INVALID, "the metadata exceeds %d bytes", E2B_METADATA_MAX);
        STRINGS_ADD(metadata, key, field->value);
    }
    return 0;
}
