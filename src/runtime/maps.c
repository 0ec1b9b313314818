#include "runtime/maps.h"

#include <stdlib.h>

#include "base/text.h"

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
enum field {
    FIELD_RANGE,
    FIELD_OFFSET = 2,
    FIELD_PATH = 5,
};

bool maps_find_file(struct span maps, const char *path, uint64_t *address)
{
    for (struct span line; span_take_until(&maps, '\n', &line);) {
        struct span fields[FIELD_PATH];
        char start[sizeof("0123456789abcdef")];
        size_t count = 0;

        while (count < FIELD_PATH && span_take_until(&line, ' ', &fields[count]))
            count++;
        if (count < FIELD_PATH || !span_equal(span_trim(line), span_of_text(path)) ||
            !span_equal(fields[FIELD_OFFSET], span_of_text("00000000")))
            continue;
        text_format(start, sizeof(start), "%.*s", (int)fields[FIELD_RANGE].length,
                    fields[FIELD_RANGE].data);
        *address = strtoull(start, NULL, 16);
        return true;
    }
    return false;
}
