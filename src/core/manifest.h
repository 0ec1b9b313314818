/* The manifest.json that describes a directory of the cache or of the data directory. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Refuses a manifest whose "format" is not `format`. */
json_t *manifest_read(const char *directory, int format, struct error *error);
int manifest_write(const char *directory, const json_t *manifest, struct error *error);
