/* The size of a VM in requests. Members that are absent read as 0. */
#pragma once

#include "api/common/errors.h"
#include "base/shape.h"

/* From `resources`. */
int shape_read(json_t *body, struct shape *shape, struct error *error);
/* From `builder_resources`. */
int shape_read_for_builder(json_t *body, struct shape *shape, struct error *error);
