/* Who keeps what when the build cache is full. For build_cache.c only; these block. */
#pragma once

#include "base/macro.h"

#define BUILD_CACHE_DIRECTORY "build-cache"
/* A directory for each. Files directly in the cache are from before it had those. */
#define BUILD_CACHE_TENANTS BUILD_CACHE_DIRECTORY "/tenants"
/* A blob's suffix while it is written. */
#define BUILD_CACHE_PARTIAL ".part"
/* Time for the build to start that an upload was sent for. */
#define BUILD_CACHE_FRESH_SECONDS 600

struct cache_room {
    uint64_t size;
    uint64_t fresh_size; /* a second room, shared in the same way, for files that were just used */
    size_t files_per_tenant;
};

/*
 * Tenants get equal shares, and what one does not need goes to the rest. Each loses the files past
 * its share that it used least recently. Files without a tenant keep what is left over.
 */
void build_cache_trim(struct cache_room room);
