/* What Airlock does not know in a request is refused, never ignored. No I/O; trusts nothing. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "http/target.h"

#define MEMBERS(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * `object` may be NULL, and `place` names it in errors. An unknown member passes only if it is null
 * or an empty array, as the SDKs send for what their caller left out.
 */
int e2b_check_members(json_t *object, const char *place, const char *const *known,
                      struct error *error);
/* The same for a query. Ignoring a filter would list, and so perhaps delete, more than was meant.
 */
int e2b_check_filters(const struct http_target *target, const char *const *known,
                      struct error *error);
