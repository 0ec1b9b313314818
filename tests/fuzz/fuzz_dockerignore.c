/* The input is a path on one line, and then a .dockerignore. */
#include "base/memory.h"
#include "base/text.h"
#include "recipe/ignore.h"
#include "recipe/path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span rules = span_of(data, size);
    struct span line;
    struct error error;

    if (!span_take_until(&rules, '\n', &line))
        return 0;

    AUTO_FREE char *written = xstrndup((const char *)line.data, line.length);
    AUTO_FREE char *directory = path_clean(written);
    AUTO_FREE char *again = path_clean(directory);
    AUTO_FREE char *file = xprintf("%s/file", directory);
    struct ignore *ignore = ignore_parse(rules, &error);

    CHECK(text_equal(directory, again));
    /* Skipping a directory loses nothing. */
    if (ignore && ignore_excludes(ignore, directory) &&
        !ignore_may_include_below(ignore, directory))
        CHECK(ignore_excludes(ignore, file));
    ignore_free(ignore);
    return 0;
}
