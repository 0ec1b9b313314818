/* One spelling of a secret, and whether a text begins with it under percent and JSON escapes. */
#pragma once

#include "base/span.h"

/* Whether text is held back depends on no more of a needle than this many characters. */
#define NEEDLE_ANCHOR_MAX 3

struct needle {
    char *text;
    size_t length;
    size_t anchor;
    unsigned base64_depth;
    bool has_tail; /* one more character of base64 holds the last few bits */
    bool is_token; /* no space or unusual punctuation, so either ends a candidate */
    bool has_escapes;
};

/* `text` is printable ASCII. */
struct needle needle_plain(struct span text);
/* What `inner` contributes to base64 in which `offset` bytes, 0 to 2, of a group come before it. */
struct needle needle_in_base64(const struct needle *inner, size_t offset);
void needle_release(struct needle *needle);

/* Whether a match, or the end of a text that needle_match wants more of, can begin like this. */
bool needle_may_start(const struct needle *needle, uint8_t first);
bool needle_may_continue(const struct needle *needle, uint8_t first, uint8_t second);

struct needle_match {
    size_t length; /* 0 if there is none */
    /* A text that is not final may end too early to tell. */
    enum {
        MATCH_DECIDED,
        MATCH_ENDS_IN_ANCHOR,
        MATCH_ENDS_AFTER_ANCHOR,
    } doubt;
};

/* A text to try needles on. Most fail at its first character, so that is decoded once for all. */
struct haystack {
    struct span text;
    bool is_final;
    int first;
};

struct haystack haystack_of(struct span text, bool is_final);
struct needle_match needle_match(const struct needle *needle, const struct haystack *haystack);
