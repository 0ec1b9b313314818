/*
 * Descriptors and files. A `directory` argument is a descriptor or AT_FDCWD. Everything is opened
 * close-on-exec. Calls here block.
 */
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

/* Closes *fd unless it is negative, and sets it to -1. Preserves errno. */
void fd_close(int *fd);
#define AUTO_CLOSE __attribute__((cleanup(fd_close)))

/* Moves ownership out of a variable, leaving -1. */
static inline int fd_take(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

/* These two fail with errno set. Reading more than `limit` bytes is EFBIG. */
int fd_write_all(int fd, struct span bytes);
int fd_read_all(int fd, size_t limit, struct buffer *content);
/* These four too. A file that ends early is ENODATA. */
int fd_write_at(int fd, struct span bytes, uint64_t offset);
int fd_read_at(int fd, void *bytes, size_t size, uint64_t offset);
/* Within one file system, as a reflink where that has them. */
int fd_copy_range(int source, uint64_t from, int target, uint64_t to, uint64_t size);
/* Moves on to the next stretch after `extent` that is no hole. Returns 1, or 0 at the end. */
struct extent {
    uint64_t start;
    uint64_t end;
};
int fd_next_extent(int fd, struct extent *extent);
/* Makes it a hole. */
int fd_punch(int fd, struct extent extent);

/*
 * As open, but only below the working directory and through no link: for a path that someone less
 * privileged controls.
 */
int file_open_beneath(const char *path, int flags, mode_t mode);
/* Appends the file to `content`. errno is kept on failure. */
int file_read(int directory, const char *path, size_t limit, struct buffer *content,
              struct error *error);
/* Writes to a file that exists, as /proc and cgroups want. errno is kept on failure. */
int file_write(int directory, const char *path, const char *text, struct error *error);
/* Makes or replaces the file atomically and durably. */
int file_replace(int directory, const char *path, struct span content, mode_t mode,
                 struct error *error);
/* Makes a new file with exactly `mode`, as a reflink of `source` or else a sparse copy. */
int file_clone(int source, int directory, const char *path, mode_t mode, struct error *error);
/* The same, from a path. */
int file_copy(const char *source, const char *path, mode_t mode, struct error *error);
/* Makes a new file with exactly `mode` that is one hole of `size` bytes. */
int file_make_empty(const char *path, uint64_t size, mode_t mode, struct error *error);
/* Gives the file another name. */
int file_link(const char *source, const char *path, struct error *error);
/* Flushes a file, or a directory's entries. */
int file_sync(const char *path, struct error *error);
/* What it takes on disk; 0 if it is missing. */
uint64_t file_usage(const char *path);
/* The bytes that any user may still write to its file system; 0 if that is unknown. */
uint64_t disk_room(const char *path);

/* Makes the directory and any missing parents. */
int directory_make(const char *path, mode_t mode, struct error *error);
/* Removes a file or a whole tree, following no links. A missing one is no error. */
int tree_remove(const char *path, struct error *error);
/* Removes all that matches the glob `pattern`, but what `keep` wants. Failures are logged. */
void trees_remove_unless(const char *pattern, bool (*keep)(void *context, const char *path),
                         void *context);
/* Flushes the files directly in a directory, the directory, and its entry in its parent. */
int directory_sync(const char *path, struct error *error);
