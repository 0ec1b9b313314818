/*
 * The format of saved memory: what differs from the base, as one Zstandard frame of records.
 *
 *     record = offset:u64 length:u32 bytes
 *
 * Records ascend and do not overlap. No I/O happens here, and nothing is trusted.
 */
#pragma once

#include "base/buffer.h"

#define DELTA_RECORD_MAX KIB(256)

struct delta_record {
    uint64_t offset;
    struct span bytes; /* 1 to DELTA_RECORD_MAX */
};

struct delta_encoder *delta_encoder_new(void);
void delta_encoder_free(struct delta_encoder *encoder);
/* Both append to `to`, though maybe not yet all that they were given. */
void delta_put(struct delta_encoder *encoder, struct delta_record record, struct buffer *to);
void delta_finish(struct delta_encoder *encoder, struct buffer *to);

enum delta_event {
    DELTA_DAMAGED = -1,
    DELTA_NEEDS_INPUT,
    DELTA_RECORD,
    DELTA_END, /* the frame is whole, and its checksum is right */
};

struct delta_decoder *delta_decoder_new(uint64_t memory_size);
void delta_decoder_free(struct delta_decoder *decoder);
/* Takes from the front of `input`. A record is valid until the next call. */
enum delta_event delta_next(struct delta_decoder *decoder, struct span *input,
                            struct delta_record *record);
