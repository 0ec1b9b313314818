/* No path that a backup may hold leaves the data directory, or names a directory. */
#include <string.h>

#include "base/memory.h"
#include "cli/backup_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *path = xstrndup((const char *)data, size);
    AUTO_FREE char *framed = xprintf("/%s/", path);

    CHECK(!backup_path_is_valid(path) || (!strstr(framed, "//") && !strstr(framed, "/.")));
    return 0;
}
