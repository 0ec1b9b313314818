/* JSON from clients. No I/O; trusts nothing. */
#pragma once

#include "api/common/errors.h"
#include "base/span.h"

#define BODY_DEFAULT_MAX MIB(2)
#define BODY_DEPTH_MAX 32
/* A parsed value costs about a hundred bytes, however short its text. */
#define BODY_VALUES_MAX 32768

/*
 * Accepts one object, in UTF-8, with no duplicate key and no NUL, so every string in it is a C
 * string. Release *body even after a failure, but only after the error, whose detail points into
 * it.
 */
int body_parse(struct span text, json_t **body, struct error *error);
