/*
 * Masks secrets in what an upstream sends, byte for byte, so lengths and framing stay valid. No
 * I/O. The guest can often choose that text and watch when it arrives. So whether bytes are held
 * back depends only on the first few bytes of a secret, and nothing short of a whole secret is
 * masked.
 */
#pragma once

#include "base/buffer.h"

#define SCRUB_MASK '*'
#define SCRUB_VALUE_MIN 4
/* Past this, the value that was added longest ago is forgotten. */
#define SCRUB_VALUES_MAX 512

/* What to look for. It may gain values while streams use it. */
struct scrubber;

struct scrubber *scrubber_new(void);
void scrubber_free(struct scrubber *scrubber);
/* Printable ASCII, and long enough. */
bool scrub_accepts(struct span value);
/*
 * Copies both. `text` must pass scrub_accepts; one that it has already only counts as new. Returns
 * a number that stands for the text for as long as it is looked for.
 */
uint64_t scrubber_add(struct scrubber *scrubber, const char *name, struct span text);
bool scrubber_has(const struct scrubber *scrubber, uint64_t serial);

/*
 * For a whole text, such as a reason phrase or a field's name or value. Returns the name of a
 * secret that it masked, or NULL. Names are valid until the next scrubber_add.
 */
const char *scrub_in_place(const struct scrubber *scrubber, void *text, size_t length);

/* One body, or one WebSocket message. Start with {.scrubber = ...}. */
struct scrub {
    const struct scrubber *scrubber;
    struct buffer held; /* as it came */
    size_t released;    /* this many at its front were given out already */
    size_t masked;      /* and this many belong to a secret that began earlier */
};

/*
 * Appends what was held and then `input` to `output`, except for an end that could begin a secret.
 * Text that ends with a line break is never held. Returns as scrub_in_place does.
 */
const char *scrub_write(struct scrub *scrub, struct span input, struct buffer *output);
/*
 * For a stream whose messages end in any byte and await an answer, such as gRPC: call it after each
 * write. It gives out a held end of a few bytes; if the rest of a secret follows, that is masked.
 */
void scrub_hurry(struct scrub *scrub, struct buffer *output);
/*
 * At the true end: gives out all that is held, and is ready for another message. After an abort,
 * only release, since what is held may be most of a secret.
 */
const char *scrub_finish(struct scrub *scrub, struct buffer *output);
void scrub_release(struct scrub *scrub);
