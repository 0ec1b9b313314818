/* Values for replies. 0 and NULL are null. Bytes of text that are not UTF-8 become '?'. */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "base/shape.h"

json_t *json_time(int64_t wall_ms);
json_t *json_text(const char *text);
json_t *json_unsigned(uint64_t number);
json_t *json_amount(uint64_t amount);
json_t *json_shape(struct shape shape);
