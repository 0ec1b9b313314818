/* Describing files, and keeping their metadata. These calls block, so they are for children only.
 */
#pragma once

#include <sys/stat.h>

#include "proto/message.h"

/* Says whether the entries that follow have details, and if so reads the names of owners anew. */
void entries_prepare(bool detailed);
/* The entry borrows `path`, and the rest of it is valid until the next call. */
struct file_entry entry_describe(const char *path, const struct stat *status);

/* `metadata` is as in messages. Both fail with errno set. */
int metadata_add(int fd, struct span metadata);
int metadata_replace(int fd, struct span metadata);
