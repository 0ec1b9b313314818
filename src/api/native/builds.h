/* What the routes of builds and of their uploads share. */
#pragma once

#include "core/build.h"

bool upload_name_is_valid(const char *name);

/* Borrows from `body`. The caller follows it with build_request_release, whatever happens. */
int build_request_read(json_t *body, struct build_request *request, struct error *error);
/* All but the recipe, which exists only after a success, and is for build_start to take. */
void build_request_release(struct build_request *request);
