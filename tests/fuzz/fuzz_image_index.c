/* The first block of an image, as the agent reads it. */
#include "proto/image_index.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer again = {0};
    struct image_index index;
    struct error error;
    uint64_t end = IMAGE_BLOCK_SIZE;

    if (image_index_decode(span_of(data, size), &index, &error) < 0 || index.count == 0)
        return 0;
    for (uint32_t i = 0; i < index.count; i++) {
        CHECK(index.layers[i].offset >= end && index.layers[i].offset % IMAGE_BLOCK_SIZE == 0);
        end = index.layers[i].offset + index.layers[i].size;
        CHECK(end > index.layers[i].offset && end <= image_index_size(&index));
    }
    CHECK(image_index_size(&index) <= IMAGE_SIZE_MAX);
    image_index_encode(&index, &again);
    CHECK(again.length <= size && span_equal(buffer_span(&again), span_of(data, again.length)));
    return 0;
}
