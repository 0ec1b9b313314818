/* Copying out of a guest. Each entry is made relative to an open directory, under a checked name.
 */
#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/common/timestamp.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/copy.h"
#include "cli/print.h"

#define DEPTH_MAX 200

/* One entry on its way: where it is in the guest, and where it goes here. */
struct download {
    const struct guest_files *files;
    const json_t *entry;
    const char *source;
    int directory;
    const char *name;
    unsigned depth;
};

static int download_entry(const struct download *download, struct error *error);

static bool has_type(const json_t *entry, const char *type)
{
    return text_equal(reply_text(entry, "file_type"), type);
}

/* Never set-user-ID, and never more open than the user's umask allows. */
static mode_t permissions(const json_t *entry)
{
    mode_t mask = umask(0);

    umask(mask);
    return (mode_t)reply_number(entry, "mode") & ACCESSPERMS & ~mask;
}

/* A file system that keeps no times is no reason to fail. */
static void keep_time(const struct download *download)
{
    int64_t ms;

    if (!timestamp_parse(reply_text(download->entry, "modified_at"), &ms))
        return;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {ms / 1000, ms % 1000 * NS_PER_MS}};
    utimensat(download->directory, download->name, times, AT_SYMLINK_NOFOLLOW);
}

static int fetch_content(const struct download *download, const char *temporary,
                         struct error *error)
{
    AUTO_FREE char *path = guest_files_content_path(download->files, download->source);
    AUTO_CLOSE int fd =
        openat(download->directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
               permissions(download->entry));

    if (fd < 0)
        return FAIL_ERRNO(error, "cannot create a file");
    const struct transfer content = {fd};
    return client_send(download->files->client,
                       &(struct request){"GET", path, .download = &content}, NULL, error);
}

/* Renaming replaces a link that has the name, where opening would follow it. */
static int download_leaf(const struct download *download, struct error *error)
{
    char temporary[ID_SIZE];
    int result = 0;

    id_generate(temporary, ".airlock-");
    if (has_type(download->entry, "file"))
        result = fetch_content(download, temporary, error);
    else if (symlinkat(reply_text(download->entry, "symlink_target"), download->directory,
                       temporary) < 0)
        result = FAIL_ERRNO(error, "cannot create a link");
    if (result == 0 &&
        renameat(download->directory, temporary, download->directory, download->name) < 0)
        result = FAIL_ERRNO(error, "cannot replace %s", download->name);
    if (result == 0) {
        keep_time(download);
        return 0;
    }
    unlinkat(download->directory, temporary, 0);
    return FAIL_WRAP(error, "cannot copy %s", download->source);
}

static bool is_one_component(const char *name)
{
    return *name && !strchr(name, '/') && !text_equal(name, ".") && !text_equal(name, "..");
}

static int download_children(const struct download *parent, int directory, struct error *error)
{
    AUTO_JSON json_t *listing = NULL;
    size_t index;
    json_t *entry;

    if (guest_files_call(parent->files, "list", json_pack("{ss}", "path", parent->source), &listing,
                         error) < 0)
        return -1;
    json_array_foreach (json_object_get(listing, "entries"), index, entry) {
        const char *name = reply_text(entry, "name");
        AUTO_FREE char *source = xprintf("%s/%s", parent->source, name);
        const struct download child = {
            parent->files, entry, source, directory, name, parent->depth + 1,
        };

        if (!is_one_component(name))
            return FAIL(error, ERROR_INVALID, "the guest lists \"%s\" in %s, which is no file name",
                        name, parent->source);
        if (download_entry(&child, error) < 0)
            return -1;
    }
    return 0;
}

static int download_directory(const struct download *download, struct error *error)
{
    if (download->depth == DEPTH_MAX)
        return FAIL(error, ERROR_INVALID, "the tree is more than %d levels deep", DEPTH_MAX);
    bool is_new =
        mkdirat(download->directory, download->name, permissions(download->entry) | S_IRWXU) == 0;
    if (!is_new && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot create the directory %s", download->name);

    AUTO_CLOSE int fd =
        openat(download->directory, download->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot copy %s into %s", download->source, download->name);
    if (download_children(download, fd, error) < 0)
        return -1;
    if (is_new)
        keep_time(download);
    return 0;
}

static int download_entry(const struct download *download, struct error *error)
{
    if (has_type(download->entry, "directory"))
        return download_directory(download, error);
    if (has_type(download->entry, "file") || has_type(download->entry, "symlink"))
        return download_leaf(download, error);
    if (download->depth == 0)
        return FAIL(error, ERROR_INVALID, "%s is not a file, a directory or a link",
                    download->source);
    print_complaint("left out %s, which is not a file, a directory or a link", download->source);
    return 0;
}

/* An earlier copy may have left a link there, so it is followed only if the user wrote "link/". */
static int examine_destination(const char *path, enum destination_kind *kind, struct error *error)
{
    struct stat status;

    *kind = DESTINATION_MISSING;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? 0 : FAIL_ERRNO(error, "cannot copy to %s", path);
    if (S_ISLNK(status.st_mode))
        return FAIL(error, ERROR_INVALID,
                    "%s is a symbolic link: remove it, or add a / to copy into its directory",
                    path);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return FAIL(error, ERROR_INVALID, "%s is neither a file nor a directory", path);
    *kind = S_ISDIR(status.st_mode) ? DESTINATION_DIRECTORY : DESTINATION_OTHER;
    return 0;
}

int copy_out_of_guest(const struct guest_files *files, const char *source, const char *destination,
                      struct error *error)
{
    AUTO_JSON json_t *reply = NULL;
    enum destination_kind kind;

    if (examine_destination(destination, &kind, error) < 0 ||
        guest_files_call(files, "stat", json_pack("{ss}", "path", source), &reply, error) < 0)
        return -1;
    json_t *entry = json_object_get(reply, "entry");
    /* As anywhere, "link/" and "link/." mean the directory behind the link. */
    const char *last = strrchr(source, '/');
    if (last && (text_equal(last, "/") || text_equal(last, "/.")) && has_type(entry, "symlink"))
        json_object_set_new(entry, "file_type", json_string("directory"));

    AUTO_FREE char *target =
        copy_choose_target(source, has_type(entry, "directory"), destination, kind, error);
    if (!target)
        return -1;
    AUTO_FREE char *copy = xstrdup(target);
    const char *parent = dirname(copy);
    AUTO_CLOSE int directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return FAIL_ERRNO(error, "cannot copy into %s", parent);
    return download_entry(&(struct download){files, entry, source, directory, basename(target)},
                          error);
}
