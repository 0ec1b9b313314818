/* The members that file routes share, read into a FILE_ request, which borrows them. */
#pragma once

#include "api/common/call.h"

/* Required. */
int file_field_path(json_t *object, const char *field, const char **path, struct error *error);
/* Optional: FILE_MODE_DEFAULT without it. */
int file_field_mode(json_t *object, uint32_t *mode, struct error *error);

/* `user`, which defaults to the sandbox's, and the path in `path_field` unless that is NULL. */
int file_request_read(const struct call *call, const char *path_field, struct message *request,
                      struct error *error);
/* The same from the query, along with `mode` and `parents`. */
int file_request_read_query(const struct call *call, struct message *request, struct error *error);
