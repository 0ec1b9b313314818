/* Copying into a guest. Small files travel in batches, and large ones stream. */
#include <errno.h>
#include <fts.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/copy.h"
#include "cli/print.h"

/* The API's limits for files:write_batch; the first holds for files:set_times too. */
#define BATCH_FILES_MAX 256
#define BATCH_BYTES_MAX MIB(3)
#define SMALL_FILE_MAX KIB(128)
/* What the guest gives a directory that it makes on the way to a file. */
#define IMPLIED_DIRECTORY_MODE 0755

struct upload {
    const struct guest_files *files;
    json_t *batch;
    size_t batch_bytes;
    json_t *times; /* to set once the batch is written */
    bool has_lost_times;
};

/* A file may be another user's, or the sandbox older than the request. The copy is still whole. */
static void send_times(struct upload *upload)
{
    struct error error;

    if (json_array_size(upload->times) > 0 &&
        guest_files_call(upload->files, "set_times", json_pack("{sO}", "entries", upload->times),
                         NULL, &error) < 0 &&
        !upload->has_lost_times) {
        print_complaint("not all modification times were kept: %s", error.message);
        upload->has_lost_times = true;
    }
    json_array_clear(upload->times);
}

static int send_batch(struct upload *upload, struct error *error)
{
    if (json_array_size(upload->batch) > 0 &&
        guest_files_call(upload->files, "write_batch",
                         json_pack("{sO sb}", "entries", upload->batch, "parents", true), NULL,
                         error) < 0)
        return -1;
    json_array_clear(upload->batch);
    upload->batch_bytes = 0;
    send_times(upload);
    return 0;
}

/* A directory's comes after its content. One that is merged into keeps its own. */
static void note_time(struct upload *upload, const FTSENT *entry, const char *target)
{
    const struct timespec *modified = &entry->fts_statp->st_mtim;
    bool is_done =
        entry->fts_info == FTS_F || entry->fts_info == FTS_SL || entry->fts_info == FTS_DP;
    char text[TIMESTAMP_SIZE];

    if (!is_done || text_equal(basename(target), ".") || !text_is_utf8(span_of_text(target)))
        return;
    clock_format(text, SECONDS_IN_MS(modified->tv_sec) + modified->tv_nsec / NS_PER_MS);
    json_array_append_new(upload->times, json_pack("{ss ss}", "path", target, "modified_at", text));
}

static int add_to_batch(struct upload *upload, int fd, mode_t mode, const char *target,
                        struct error *error)
{
    AUTO_BUFFER struct buffer content = {0};
    AUTO_BUFFER struct buffer text = {0};

    /* There is room to spare for a file that has grown, or that lies about its size as in /proc. */
    if (fd_read_all(fd, BATCH_BYTES_MAX / 2, &content) < 0)
        return FAIL_ERRNO(error, "cannot read it");
    base64_encode(&text, buffer_span(&content));
    json_array_append_new(upload->batch, json_pack("{ss ss si}", "path", target, "data_base64",
                                                   buffer_text(&text), "mode", (int)mode));
    upload->batch_bytes += content.length + strlen(target);
    return 0;
}

static bool is_batch_full(const struct upload *upload)
{
    return json_array_size(upload->batch) == BATCH_FILES_MAX ||
           json_array_size(upload->times) == BATCH_FILES_MAX ||
           upload->batch_bytes > BATCH_BYTES_MAX / 2 - PATH_MAX;
}

static int upload_file(struct upload *upload, const char *source, const char *target,
                       struct error *error)
{
    AUTO_CLOSE int fd = open(source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return FAIL_ERRNO(error, "cannot open it");
    mode_t mode = status.st_mode & ACCESSPERMS;
    /* JSON cannot hold every name, but a query can. */
    if ((size_t)status.st_size <= SMALL_FILE_MAX && text_is_utf8(span_of_text(target)))
        return add_to_batch(upload, fd, mode, target, error);

    AUTO_FREE char *content_path = guest_files_content_path(upload->files, target);
    AUTO_FREE char *path = xprintf("%s&mode=%o&parents=true", content_path, mode);
    const struct transfer content = {fd, status.st_size};
    return client_send(upload->files->client, &(struct request){"PUT", path, .upload = &content},
                       NULL, error);
}

static int upload_link(struct upload *upload, const char *source, const char *target,
                       struct error *error)
{
    char link[PATH_MAX] = "";

    if (readlink(source, link, sizeof(link) - 1) < 0)
        return FAIL_ERRNO(error, "cannot read the link");
    return guest_files_call(
        upload->files, "symlink",
        json_pack("{ss ss sb}", "path", target, "target", link, "parents", true), NULL, error);
}

/* Most directories need no request of their own: their content brings them about. */
static int upload_directory(struct upload *upload, FTS *walk, mode_t mode, const char *target,
                            struct error *error)
{
    bool is_implied = false;

    /* Its owner must be able to fill it. */
    mode = (mode & ACCESSPERMS) | S_IRWXU;
    if (mode == IMPLIED_DIRECTORY_MODE || !text_is_utf8(span_of_text(target))) {
        for (FTSENT *child = fts_children(walk, 0); child; child = child->fts_link)
            is_implied |= child->fts_info != FTS_DEFAULT;
    }
    if (is_implied)
        return 0;
    return guest_files_call(upload->files, "mkdir",
                            json_pack("{ss si}", "path", target, "mode", (int)mode), NULL, error);
}

static int upload_entry(struct upload *upload, FTS *walk, const FTSENT *entry, const char *target,
                        struct error *error)
{
    switch (entry->fts_info) {
    case FTS_F:
        return upload_file(upload, entry->fts_accpath, target, error);
    case FTS_SL:
        return upload_link(upload, entry->fts_accpath, target, error);
    case FTS_D:
        return upload_directory(upload, walk, entry->fts_statp->st_mode, target, error);
    case FTS_DP:
        return 0;
    case FTS_DEFAULT:
        if (entry->fts_level == FTS_ROOTLEVEL)
            return FAIL(error, ERROR_INVALID, "it is not a file, a directory or a link");
        print_complaint("left out %s, which is not a file, a directory or a link", entry->fts_path);
        return 0;
    default:
        errno = entry->fts_info == FTS_DC ? ELOOP : entry->fts_errno;
        return FAIL_ERRNO(error, "cannot read it");
    }
}

static int upload_tree(struct upload *upload, FTS *walk, const char *source, const char *root,
                       struct error *error)
{
    /* fts adds no second slash to a root that ends in one. */
    size_t source_length = strlen(source) - (source[strlen(source) - 1] == '/');

    for (FTSENT *entry; (errno = 0, entry = fts_read(walk)) != NULL;) {
        bool is_root = entry->fts_level == FTS_ROOTLEVEL;
        AUTO_FREE char *target =
            xprintf("%s%s", root, is_root ? "" : entry->fts_path + source_length);

        if (upload_entry(upload, walk, entry, target, error) < 0)
            return FAIL_WRAP(error, "cannot copy %s", entry->fts_path);
        note_time(upload, entry, target);
        if (is_batch_full(upload) && send_batch(upload, error) < 0)
            return -1;
    }
    return errno != 0 ? FAIL_ERRNO(error, "cannot read %s", source) : send_batch(upload, error);
}

static int examine_destination(const struct guest_files *files, const char *path,
                               enum destination_kind *kind, struct error *error)
{
    AUTO_JSON json_t *reply = NULL;

    *kind = DESTINATION_MISSING;
    if (guest_files_call(files, "stat", json_pack("{ss}", "path", path), &reply, error) < 0)
        return error->code == ERROR_NOT_FOUND ? 0 : FAIL_WRAP(error, "cannot copy to %s", path);

    const char *type = reply_text(json_object_get(reply, "entry"), "file_type");
    /* Only listing follows a link. */
    bool is_directory =
        text_equal(type, "directory") ||
        (text_equal(type, "symlink") &&
         guest_files_call(files, "list", json_pack("{ss}", "path", path), NULL, error) == 0);
    *kind = is_directory ? DESTINATION_DIRECTORY : DESTINATION_OTHER;
    return 0;
}

int copy_into_guest(const struct guest_files *files, const char *source, const char *destination,
                    struct error *error)
{
    enum destination_kind kind;
    struct stat status;

    if (lstat(source, &status) < 0)
        return FAIL_ERRNO(error, "cannot copy %s", source);
    if (examine_destination(files, destination, &kind, error) < 0)
        return -1;
    AUTO_FREE char *target =
        copy_choose_target(source, S_ISDIR(status.st_mode), destination, kind, error);
    if (!target)
        return -1;

    AUTO_FREE char *root = xstrdup(source);
    AUTO_JSON json_t *batch = json_array();
    AUTO_JSON json_t *times = json_array();
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return FAIL_ERRNO(error, "cannot read %s", source);
    int result =
        upload_tree(&(struct upload){files, batch, .times = times}, walk, source, target, error);
    fts_close(walk);
    return result;
}
