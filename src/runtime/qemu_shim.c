/*
 * Preloaded into QEMU. All clones share one memory file, so it is
 * mounted read-only. QEMU maps it privately, but before 8.2 insists on opening it for writing, and
 * on punching a hole in it before it drops the pages that a guest has freed. Neither is needed.
 * This is for function only: the mount is what protects the file.
 *
 * QEMU also asks for a huge page for its few kilobytes of ACPI tables.
 */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE

#include <linux/fcntl.h>
#include <linux/mman.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/jail.h"

#define HUGE_PAGE_SIZE ((size_t)2 << 20)

int open64(const char *path, int flags, ...);
int __open64_2(const char *path, int flags); // NOLINT: glibc's name for a fortified open64
int fallocate64(int fd, int mode, off_t offset, off_t length);
int madvise(void *address, size_t length, int advice);

static int memory_fd = -1;

static int open_file(const char *path, int flags, unsigned mode)
{
    if (strcmp(path, JAIL_MEMORY) != 0)
        return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    memory_fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags & ~O_ACCMODE, mode);
    return memory_fd;
}

int open64(const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    unsigned mode = flags & (O_CREAT | __O_TMPFILE) ? va_arg(arguments, unsigned) : 0;
    va_end(arguments);
    return open_file(path, flags, mode);
}

int __open64_2(const char *path, int flags) // NOLINT
{
    return open_file(path, flags, 0);
}

int fallocate64(int fd, int mode, off_t offset, off_t length)
{
    return fd == memory_fd ? 0 : (int)syscall(SYS_fallocate, fd, mode, offset, length);
}

int madvise(void *address, size_t length, int advice)
{
    if (advice == MADV_HUGEPAGE && length <= HUGE_PAGE_SIZE)
        return 0;
    return (int)syscall(SYS_madvise, address, length, advice);
}
