#include "guest/listing.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "base/string_list.h"
#include "base/text.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Returns an errno value, or 0. */
static int collect(struct listing *listing, DIR *directory, size_t limit)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry)
            return errno;
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        if (listing->count == limit)
            return E2BIG;
        STRINGS_ADD(&listing->storage, entry->d_name);
        listing->count++;
    }
}

int listing_read(struct listing *listing, const char *path, size_t limit)
{
    DIR *directory = opendir(path);
    if (!directory)
        return -1;

    int cause = collect(listing, directory, limit);
    closedir(directory);
    listing->names = strings_to_array(buffer_span(&listing->storage));
    qsort(listing->names, listing->count, sizeof(char *), compare_names);
    errno = cause;
    return cause ? -1 : 0;
}

void listing_release(struct listing *listing)
{
    free(listing->names);
    buffer_release(&listing->storage);
}
