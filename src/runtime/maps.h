/* Reading a VMM's /proc/PID/maps. The guest may have chosen what is in it. No I/O happens here. */
#pragma once

#include "base/span.h"

/* The address at which the start of the file `path` is mapped. */
MUST_CHECK bool maps_find_file(struct span maps, const char *path, uint64_t *address);
