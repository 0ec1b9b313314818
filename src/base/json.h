/* Ownership for jansson values. */
#pragma once

#include <jansson.h>

static inline void json_decref_indirect(json_t **value)
{
    json_decref(*value);
}

#define AUTO_JSON __attribute__((cleanup(json_decref_indirect)))
