/* Unix sockets. All are close-on-exec and non-blocking. Calls fail with errno set. */
#pragma once

#include "base/span.h"

int unix_listen(const char *path, int type);
int unix_connect(const char *path, int type);

#define PASSED_FDS_MAX 3

/* One message, with descriptors beside it. */
int unix_send(int socket, struct span bytes, const int *fds, size_t fd_count);
/*
 * Returns the size of one message, or 0 at the end. Places in `fds` for which no descriptor came
 * are set to -1. A message that does not fit is EMSGSIZE.
 */
long unix_receive(int socket, void *bytes, size_t size, int fds[PASSED_FDS_MAX]);
/* Closes those that nobody has taken. */
void passed_fds_close(int fds[PASSED_FDS_MAX]);
