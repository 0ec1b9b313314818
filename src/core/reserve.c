#include "core/reserve.h"

#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"

#define RESERVE_DIRECTORY "reserve"
/* Each is a file, since btrfs frees only whole extents. */
#define PIECES 16
#define PIECE_SIZE MIB(2)
#define PLENTY MIB(256)

static char *path_of(int piece)
{
    return xprintf(RESERVE_DIRECTORY "/%d", piece);
}

static int make_pieces(struct error *error)
{
    if (directory_make(RESERVE_DIRECTORY, 0700, error) < 0)
        return -1;
    for (int piece = 0; piece < PIECES; piece++) {
        AUTO_FREE char *path = path_of(piece);

        if (file_usage(path) >= PIECE_SIZE)
            continue;

        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0 || fallocate(fd, 0, 0, PIECE_SIZE) < 0)
            return FAIL_ERRNO(error, "cannot set %s aside", path);
    }
    return 0;
}

void reserve_replenish(void)
{
    struct error error;

    if (disk_room(".") >= PLENTY && make_pieces(&error) < 0)
        log_warning("%s", error.message);
}

void reserve_draw(void)
{
    if (disk_room(".") >= PIECE_SIZE / 2)
        return;
    for (int piece = 0; piece < PIECES; piece++) {
        AUTO_FREE char *path = path_of(piece);

        if (unlink(path) == 0)
            return;
    }
}
