/* envd's /files, which moves the content of files. The caller's authority has been checked. */
#pragma once

#include "api/e2b/guest.h"

/* `path` is as the client gave it, or "". These return as a route's handler does. */
int e2b_download(struct call *call, const char *user, const char *path, struct error *error);
int e2b_upload(struct call *call, const char *user, const char *path, struct error *error);
