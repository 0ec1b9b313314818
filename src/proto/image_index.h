/*
 * An image is a stack of EROFS layers in one file. Its first block is an index: the magic, a 32-bit
 * version and count, and the 64-bit size of each layer, lowest first. The layers follow in that
 * order, each from the start of a block. A file without the magic is a single, plain layer.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define IMAGE_BLOCK_SIZE 4096
#define IMAGE_LAYERS_MAX 128
#define IMAGE_SIZE_MAX ((uint64_t)1 << 40)

struct image_index {
    uint32_t count;
    struct image_layer {
        uint64_t offset;
        uint64_t size;
    } layers[IMAGE_LAYERS_MAX];
};

/* Puts a layer on top. A zeroed index is empty. */
int image_index_add(struct image_index *index, uint64_t size, struct error *error);
/* Of the whole file: a multiple of the block size. */
uint64_t image_index_size(const struct image_index *index);

void image_index_encode(const struct image_index *index, struct buffer *to);
/* From an image's first block. A plain layer gives an empty index. */
int image_index_decode(struct span block, struct image_index *index, struct error *error);
