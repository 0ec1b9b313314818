#include "proto/image_index.h"

/* EROFS leaves its first kilobyte unused, so no plain layer starts like this. */
#define MAGIC "AIRLAYER"
#define VERSION 1

uint64_t image_index_size(const struct image_index *index)
{
    if (index->count == 0)
        return IMAGE_BLOCK_SIZE;

    const struct image_layer *top = &index->layers[index->count - 1];
    return top->offset + (top->size + IMAGE_BLOCK_SIZE - 1) / IMAGE_BLOCK_SIZE * IMAGE_BLOCK_SIZE;
}

int image_index_add(struct image_index *index, uint64_t size, struct error *error)
{
    uint64_t offset = image_index_size(index);

    if (index->count == IMAGE_LAYERS_MAX)
        return FAIL(error, ERROR_INVALID, "an image has at most %d layers", IMAGE_LAYERS_MAX);
    if (size == 0 || size > IMAGE_SIZE_MAX - offset)
        return FAIL(error, ERROR_INVALID, "layer %u of the image is empty or too large",
                    index->count + 1);
    index->layers[index->count++] = (struct image_layer){offset, size};
    return 0;
}

void image_index_encode(const struct image_index *index, struct buffer *to)
{
    buffer_append_span(to, span_of_text(MAGIC));
    buffer_append_u32(to, VERSION);
    buffer_append_u32(to, index->count);
    for (uint32_t i = 0; i < index->count; i++)
        buffer_append_u64(to, index->layers[i].size);
}

int image_index_decode(struct span block, struct image_index *index, struct error *error)
{
    struct span magic;
    uint32_t version;
    uint32_t count;
    uint64_t size;

    index->count = 0;
    if (!span_take(&block, strlen(MAGIC), &magic) || !span_equal(magic, span_of_text(MAGIC)))
        return 0;
    if (!span_take_u32(&block, &version) || version != VERSION)
        return FAIL(error, ERROR_INVALID, "the image's index is not of version %d", VERSION);
    if (!span_take_u32(&block, &count) || count == 0)
        return FAIL(error, ERROR_INVALID, "the image's index lists no layer");
    while (index->count < count) {
        if (!span_take_u64(&block, &size))
            return FAIL(error, ERROR_INVALID, "the image's index is cut short");
        if (image_index_add(index, size, error) < 0)
            return -1;
    }
    return 0;
}
