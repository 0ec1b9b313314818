/*
 * The images of tenants' releases, under pinned/. An image is a stack of EROFS layers in one file
 * (proto/image_index.h). To the host a layer is opaque bytes: it is never mounted or parsed here.
 */
#pragma once

#include "base/crypto.h"
#include "core/core.h"
#include "proto/image_index.h"

#define IMAGE_FILE "image.erofs"

/* A stretch of a file that holds one EROFS file system, with overlayfs's whiteouts and xattrs. */
struct layer {
    const char *path;
    uint64_t offset;
    uint64_t size;
    char digest[SHA256_HEX_SIZE]; /* of those bytes, as the host has computed it */
};
