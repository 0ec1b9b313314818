/* Makes a guest's bytes fit for a model: bounded, and valid text or an image. No I/O. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

#define EXCERPT_HEAD_MAX KIB(6)
#define EXCERPT_TAIL_MAX KIB(10)
/* In base64 it stays below the 5 MB that models' APIs take. */
#define IMAGE_MAX MIB(3)

/* The beginning and the end of any amount of output. A zeroed one is empty. */
struct excerpt {
    struct buffer head;
    struct buffer tail;
    uint64_t cut; /* bytes between them */
};

void excerpt_add(struct excerpt *excerpt, struct span bytes);
/* Appends whole lines, with a notice at the cut, and without the sequences that colour them. */
void excerpt_write(const struct excerpt *excerpt, struct buffer *to);
void excerpt_release(struct excerpt *excerpt);

/* Without the start of a UTF-8 character whose end is missing. */
struct span content_whole_characters(struct span text);
/* A block of a result. NUL, and bytes that are not UTF-8, become '?'. */
json_t *content_text(struct span text);

/* The media type of the image that begins with these bytes, or NULL. */
const char *content_image_type(struct span bytes);
/* A block of a result, or NULL if this is no image or is too large. */
json_t *content_image(struct span bytes);
