/* Undoes a content coding, in bounded memory and with bounded output per step. No I/O or trust. */
#pragma once

#include "base/buffer.h"

#define DECODE_STEP_MAX KIB(64)
#define DECODE_HELD_MAX MIB(48) /* in the windows of all decoders together */

struct decoder;

/* For "gzip", "x-gzip", "deflate", "br" or "zstd" in any letter case. For anything else, NULL. */
struct decoder *decoder_new(struct span coding);
void decoder_free(struct decoder *decoder);

enum decode_result {
    DECODE_NEEDS_INPUT, /* all input is taken, and all that it yields is given out */
    DECODE_HAS_MORE,    /* call again when there is room, even if no input is left */
    DECODE_FAILED,      /* corrupt, or it needs too much memory; final */
};

/* Takes from the front of `input`, and appends at most DECODE_STEP_MAX bytes to `output`. */
enum decode_result decoder_step(struct decoder *decoder, struct span *input, struct buffer *output);
/* Whether the body may end here, or would be cut short. A body of no bytes may. */
bool decoder_is_complete(const struct decoder *decoder);
