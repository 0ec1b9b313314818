#include "core/build_cache_room.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

struct cached_file {
    const char *path;
    int64_t used_ns;
    uint64_t size;
    bool is_fresh;
};

/* The files of one directory, newest first. */
struct holding {
    glob_t found;
    struct cached_file *files;
    size_t count;
};

static int newest_first(const void *a, const void *b)
{
    int64_t first = ((const struct cached_file *)a)->used_ns;
    int64_t second = ((const struct cached_file *)b)->used_ns;

    return (first < second) - (first > second);
}

static void holding_read(struct holding *holding, const char *directory)
{
    AUTO_FREE char *pattern = xprintf("%s/*", directory);
    time_t fresh_since = time(NULL) - BUILD_CACHE_FRESH_SECONDS;
    struct stat status;

    glob(pattern, GLOB_NOSORT, NULL, &holding->found);
    holding->files = xzalloc((holding->found.gl_pathc + 1) * sizeof(*holding->files));
    for (size_t i = 0; i < holding->found.gl_pathc; i++) {
        const char *path = holding->found.gl_pathv[i];

        if (strstr(basename(path), BUILD_CACHE_PARTIAL) || stat(path, &status) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        holding->files[holding->count++] = (struct cached_file){
            .path = path,
            .used_ns = status.st_mtime * NS_PER_SECOND + status.st_mtim.tv_nsec,
            .size = (uint64_t)status.st_blocks * S_BLKSIZE,
            .is_fresh = status.st_mtime >= fresh_since,
        };
    }
    qsort(holding->files, holding->count, sizeof(*holding->files), newest_first);
}

/* Removes what does not fit `share`, and releases the holding. Returns the size that stays. */
static uint64_t holding_trim(struct holding *holding, struct cache_room share)
{
    uint64_t size = 0;
    size_t count = 0;

    for (size_t i = 0; i < holding->count; i++) {
        const struct cached_file *file = &holding->files[i];
        uint64_t limit = share.size + (file->is_fresh ? share.fresh_size : 0);

        if (count < share.files_per_tenant && size + file->size <= limit) {
            size += file->size;
            count++;
        } else {
            unlink(file->path);
        }
    }
    free(holding->files);
    globfree(&holding->found);
    return size;
}

static int smallest_first(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

/* The most that each may keep, for all to fit in `room`. */
static uint64_t fair_share(const struct holding *holdings, size_t count, bool only_fresh,
                           uint64_t room)
{
    AUTO_FREE uint64_t *sizes = xzalloc((count + 1) * sizeof(*sizes));
    uint64_t left = room;

    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < holdings[i].count; j++) {
            if (holdings[i].files[j].is_fresh || !only_fresh)
                sizes[i] += holdings[i].files[j].size;
        }
    }
    qsort(sizes, count, sizeof(*sizes), smallest_first);
    for (size_t i = 0; i < count; i++) {
        if (sizes[i] > left / (count - i))
            return left / (count - i);
        left -= sizes[i];
    }
    return room;
}

void build_cache_trim(struct cache_room room)
{
    glob_t tenants = {0};
    struct holding unowned = {0};
    struct cache_room share = room;
    uint64_t kept = 0;

    glob(BUILD_CACHE_TENANTS "/*", GLOB_NOSORT, NULL, &tenants);

    AUTO_FREE struct holding *holdings = xzalloc((tenants.gl_pathc + 1) * sizeof(*holdings));
    for (size_t i = 0; i < tenants.gl_pathc; i++)
        holding_read(&holdings[i], tenants.gl_pathv[i]);
    share.size = fair_share(holdings, tenants.gl_pathc, false, room.size);
    share.fresh_size = fair_share(holdings, tenants.gl_pathc, true, room.fresh_size);
    for (size_t i = 0; i < tenants.gl_pathc; i++)
        kept += holding_trim(&holdings[i], share);
    globfree(&tenants);

    share.size = room.size - LESSER(kept, room.size);
    share.fresh_size = 0;
    holding_read(&unowned, BUILD_CACHE_DIRECTORY);
    holding_trim(&unowned, share);
}
