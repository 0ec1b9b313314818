/* The read-only layers of the root file system. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Mounts each layer of the image on `device`, and appends them as overlayfs's `lowerdir`. */
int layers_mount(const char *device, struct buffer *lowerdir, struct error *error);
