/* Damaged deltas never write outside the memory, and whole ones come back as they were put. */
#include "core/delta.h"

#include <zstd.h>

#define MEMORY_SIZE MIB(1)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns how it ended, and appends the records' bytes to `seen`. */
static enum delta_event decode(struct span input, struct buffer *seen)
{
    struct delta_decoder *decoder = delta_decoder_new(MEMORY_SIZE);
    struct delta_record record;
    enum delta_event event;
    uint64_t end = 0;

    while ((event = delta_next(decoder, &input, &record)) == DELTA_RECORD) {
        CHECK(record.offset >= end && record.offset < MEMORY_SIZE);
        end = record.offset + record.bytes.length;
        CHECK(end > record.offset && end <= MEMORY_SIZE);
        buffer_append(seen, record.bytes.data, record.bytes.length);
    }
    delta_decoder_free(decoder);
    return event;
}

/* Mutations seldom get through a frame, so the input is tried as a frame's content too. */
static void decode_as_records(struct span records)
{
    AUTO_BUFFER struct buffer frame = {0};
    AUTO_BUFFER struct buffer seen = {0};
    size_t room = ZSTD_compressBound(records.length);

    buffer_commit(
        &frame, ZSTD_compress(buffer_reserve(&frame, room), room, records.data, records.length, 1));
    decode(buffer_span(&frame), &seen);
}

static void round_trip(struct span bytes)
{
    struct delta_encoder *encoder = delta_encoder_new();
    AUTO_BUFFER struct buffer delta = {0};
    AUTO_BUFFER struct buffer seen = {0};

    delta_put(encoder, (struct delta_record){MEMORY_SIZE - bytes.length, bytes}, &delta);
    delta_finish(encoder, &delta);
    delta_encoder_free(encoder);
    CHECK(decode(buffer_span(&delta), &seen) == DELTA_END);
    CHECK(span_equal(buffer_span(&seen), bytes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer seen = {0};

    decode(span_of(data, size), &seen);
    decode_as_records(span_of(data, size));
    if (size > 0 && size <= DELTA_RECORD_MAX)
        round_trip(span_of(data, size));
    return 0;
}
