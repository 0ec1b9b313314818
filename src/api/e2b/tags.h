/* E2B's tag "default" is the core's "latest". */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* The body's `tags` in the core's words, as a new array. */
json_t *e2b_tags_read(json_t *body, struct error *error);
const char *e2b_tag_to_core(const char *tag);
/* A new array of the core's tags in E2B's words. */
json_t *e2b_tags_to_json(const json_t *tags);
