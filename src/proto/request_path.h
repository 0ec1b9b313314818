/*
 * Holds a guest's request path against a prefix. Servers disagree about what a path means, so there
 * are two questions: whether all of them would stay below the prefix, which an allow needs, and
 * whether any might go below it, which is enough for a deny.
 */
#pragma once

#include "base/buffer.h"

struct request_path {
    struct span raw; /* without the query */
    struct buffer decoded;
    bool is_ambiguous; /* it could lead anywhere */
};

/* Borrows `target`. */
struct request_path request_path_read(struct span target);
void request_path_release(struct request_path *path);
#define AUTO_REQUEST_PATH __attribute__((cleanup(request_path_release)))

/* Why the text cannot serve as a prefix, or NULL. */
const char *path_prefix_problem(const char *prefix);

/* Both compare whole segments. */
bool request_path_stays_below(const struct request_path *path, const char *prefix);
bool request_path_may_reach(const struct request_path *path, const char *prefix);
