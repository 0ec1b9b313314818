#include "builder/overlay.h"

#include <sys/mount.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

/* A layer must stand alone, so it may not refer to the names, data or inodes of those below. */
#define SELF_CONTAINED "redirect_dir=off,metacopy=off,index=off"

/* Relative to SCRATCH, since all the options of a mount must fit into one page. */
static char *make_directory(struct error *error)
{
    static unsigned count;
    AUTO_FREE char *name = xprintf("%u", count++);

    return directory_make(name, 0755, error) < 0 ? NULL : TAKE(name);
}

int layers_mount(const json_t *layers, struct buffer *lowers, struct error *error)
{
    for (size_t i = json_array_size(layers); i > 0; i--) {
        const char *path = json_string_value(json_array_get(layers, i - 1));
        AUTO_FREE char *target = make_directory(error);

        if (!target)
            return -1;
        if (mount(path, target, "erofs", MS_RDONLY, NULL) < 0)
            return FAIL_ERRNO(error, "cannot mount layer %zu", i);
        buffer_printf(lowers, "%s:", target);
    }

    /* Even `scratch` needs one. */
    AUTO_FREE char *empty = make_directory(error);
    if (!empty)
        return -1;
    buffer_printf(lowers, "%s", empty);
    return 0;
}

int overlay_mount(const char *lowers, const char *upper, const char *target, struct error *error)
{
    AUTO_FREE char *work = make_directory(error);

    if (!work || directory_make(upper, 0755, error) < 0 || directory_make(target, 0755, error) < 0)
        return -1;

    AUTO_FREE char *options =
        xprintf("lowerdir=%s,upperdir=%s,workdir=%s,volatile," SELF_CONTAINED, lowers, upper, work);
    if (mount("overlay", target, "overlay", MS_NOATIME, options) < 0)
        return FAIL_ERRNO(error, "cannot stack the layers");
    return 0;
}

int stack_mount(const json_t *layers, const char *upper, const char *target, struct error *error)
{
    AUTO_BUFFER struct buffer lowers = {0};

    if (layers_mount(layers, &lowers, error) < 0)
        return -1;
    return overlay_mount(buffer_text(&lowers), upper, target, error);
}
