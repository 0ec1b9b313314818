#include "core/checksum.h"

#include <sys/stat.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"

#define BLOCK_SIZE KIB(4)
#define READ_SIZE KIB(256)

/* The CRC-32 of each block that is not all zeros, after its offset: holes may come and go. */
static int checksum(int fd, uint64_t size, uLong *crc)
{
    AUTO_FREE uint8_t *bytes = xzalloc(READ_SIZE);
    struct extent extent = {0};
    int found = 0;

    for (uint64_t offset = 0; offset < size && (found = fd_next_extent(fd, &extent)) > 0;) {
        offset = extent.start - extent.start % BLOCK_SIZE;

        uint64_t blocks = (extent.end - offset + BLOCK_SIZE - 1) / BLOCK_SIZE;
        struct span rest =
            span_of(bytes, LESSER(LESSER(blocks * BLOCK_SIZE, READ_SIZE), size - offset));
        if (fd_read_at(fd, bytes, rest.length, offset) < 0)
            return -1;
        for (struct span block;
             rest.length > 0 && span_take(&rest, LESSER(rest.length, BLOCK_SIZE), &block);
             offset += block.length) {
            if (!span_is_zero(block))
                *crc = crc32_z(crc32_z(*crc, (const uint8_t *)&offset, sizeof(offset)), block.data,
                               block.length);
        }
        extent.end = offset;
    }
    return found;
}

json_t *checksum_describe(int fd, bool with_checksum)
{
    struct stat status;
    uLong crc = 0;

    if (fstat(fd, &status) < 0 ||
        (with_checksum && checksum(fd, (uint64_t)status.st_size, &crc) < 0))
        return NULL;
    return json_pack("{sI so*}", "size", (json_int_t)status.st_size, "crc32",
                     with_checksum ? json_integer((json_int_t)crc) : NULL);
}
