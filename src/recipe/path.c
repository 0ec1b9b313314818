#include "recipe/path.h"

#include "base/memory.h"
#include "base/span.h"

char *path_clean(const char *path)
{
    char *clean = xzalloc(strlen(path) + 1);
    size_t length = 0;

    while (*path) {
        struct span part = span_of(path, strcspn(path, "/"));

        path += part.length + (path[part.length] == '/');
        if (span_equal(part, span_of_text(".."))) {
            const char *slash = memrchr(clean, '/', length);
            length = slash ? (size_t)(slash - clean) : 0;
        } else if (part.length > 0 && !span_equal(part, span_of_text("."))) {
            if (length > 0)
                clean[length++] = '/';
            memcpy(clean + length, part.data, part.length);
            length += part.length;
        }
    }
    clean[length] = '\0';
    return clean;
}
