/* The names in a directory, sorted bytewise, without "." and "..". */
#pragma once

#include "base/buffer.h"

struct listing {
    char **names;
    size_t count;
    struct buffer storage;
};

/* Fails with errno set; more than `limit` names is E2BIG. */
int listing_read(struct listing *listing, const char *path, size_t limit);
void listing_release(struct listing *listing);
#define AUTO_LISTING __attribute__((cleanup(listing_release)))
