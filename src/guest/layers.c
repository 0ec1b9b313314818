#include "guest/layers.h"

#include <linux/blkpg.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/memory.h"
#include "proto/image_index.h"

/* Short, since all the options of a mount must fit into one page. */
#define MOUNT_POINT "/layer/%u"

static int mount_layer(const char *source, uint32_t number, struct buffer *lowerdir,
                       struct error *error)
{
    AUTO_FREE char *target = xprintf(MOUNT_POINT, number);

    if (directory_make(target, 0755, error) < 0)
        return -1;
    if (mount(source, target, "erofs", MS_RDONLY, NULL) < 0)
        return FAIL_ERRNO(error, "cannot mount layer %u of the image", number);
    buffer_printf(lowerdir, "%s%s", target, number > 1 ? ":" : "");
    return 0;
}

/* Its node is in /dev by the time that this returns. */
static int add_partition(int disk, uint32_t number, struct image_layer layer, struct error *error)
{
    struct blkpg_partition partition = {(int64_t)layer.offset, (int64_t)layer.size, (int)number};
    struct blkpg_ioctl_arg request = {BLKPG_ADD_PARTITION, 0, sizeof(partition), &partition};

    if (ioctl(disk, BLKPG, &request) < 0)
        return FAIL_ERRNO(error, "cannot make a partition of layer %u of the image", number);
    return 0;
}

int layers_mount(const char *device, struct buffer *lowerdir, struct error *error)
{
    AUTO_CLOSE int disk = open(device, O_RDONLY | O_CLOEXEC);
    uint8_t block[IMAGE_BLOCK_SIZE];
    struct image_index index;

    if (disk < 0 || fd_read_at(disk, block, sizeof(block), 0) < 0)
        return FAIL_ERRNO(error, "cannot read %s", device);
    if (image_index_decode(span_of(block, sizeof(block)), &index, error) < 0)
        return -1;
    if (index.count == 0)
        return mount_layer(device, 1, lowerdir, error);

    for (uint32_t number = index.count; number > 0; number--) {
        AUTO_FREE char *partition = xprintf("%s%u", device, number);

        if (add_partition(disk, number, index.layers[number - 1], error) < 0 ||
            mount_layer(partition, number, lowerdir, error) < 0)
            return -1;
    }
    return 0;
}
