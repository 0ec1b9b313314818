/* Reading and unpacking tar archives. Whoever unpacks one is under chroot. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

#define TAR_BLOCK_SIZE KIB(64)

void tar_free(struct archive **archive);
#define AUTO_TAR __attribute__((cleanup(tar_free)))

/* Plain or compressed. Failure shows in the first tar_next. */
struct archive *tar_open(int fd);
/* The same for any file, which is then one entry, or none if it is empty. */
struct archive *tar_open_as_bytes(int fd, bool decompresses);
/* Returns 1, or 0 at the end. */
int tar_next(struct archive *reader, struct archive_entry **entry, struct error *error);
/* Fails for a status that is worse than a warning. */
int tar_check(struct archive *archive, int status, struct error *error);

/* A writer that makes files, with their modes, times and xattrs. End it with archive_write_close.
 */
struct archive *tar_unpacker(bool keeps_owners);
/* Passes on the entry that `reader` is at, with its data. */
int tar_pass(struct archive *reader, struct archive_entry *entry, struct archive *writer,
             struct error *error);

/* Unpacks a context or an image's files into a new directory. They all belong to root. */
int tar_unpack(const char *path, const char *directory, struct error *error);
