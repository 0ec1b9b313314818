/* COPY, ADD and WORKDIR: putting files and directories into the image. */
#include <errno.h>
#include <nettle/sha2.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "builder/child.h"
#include "builder/copy_source.h"
#include "builder/overlay.h"
#include "builder/tar.h"
#include "guest/account.h"

#define SOURCE_ROOT SCRATCH "/source"

struct transfer {
    json_t *job;
    bool is_scan;
    struct child source;
    int pipe[2];
};

struct destination {
    const char *path;
    bool is_directory;
    size_t files; /* that have taken `path` as their name */
    struct account owner;
};

static int make_owned_directories(const char *path, const struct account *owner,
                                  struct error *error)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');

        AUTO_FREE char *part = xstrndup(path, (size_t)(end - path));
        if (mkdir(part, 0755) == 0 ? chown(part, owner->uid, owner->gid) < 0 : errno != EEXIST)
            return FAIL_ERRNO(error, "cannot make the directory %s", part);
    }
    return chdir(path) < 0 ? FAIL_ERRNO(error, "cannot enter %s", path) : 0;
}

static int make_workdir(void *job, struct error *error)
{
    struct account owner;

    if (account_find(json_text_in(job, "user"), &owner, error) < 0)
        return -1;
    return make_owned_directories(json_text_in(job, "path"), &owner, error);
}

int do_mkdir(json_t *job, UNUSED json_t *result, struct error *error)
{
    if (stack_mount(json_object_get(job, "layers"), UPPER, ROOT, error) < 0)
        return -1;
    return child_run(ROOT, make_workdir, job, error);
}

/* A context is unpacked once, for all the jobs of this VM. */
static char *prepare_source(const json_t *job, struct error *error)
{
    const char *archive = json_text_in(job, "source");

    if (!*archive) {
        if (stack_mount(json_object_get(job, "source"), "source-upper", SOURCE_ROOT, error) < 0)
            return NULL;
        return xstrdup(SOURCE_ROOT);
    }

    AUTO_FREE char *directory = xprintf("%s.files", archive);
    if (access(directory, F_OK) < 0 && tar_unpack(archive, directory, error) < 0) {
        error_wrap(error, "the context");
        return NULL;
    }
    return TAKE(directory);
}

static int send_sources(void *context, struct error *error)
{
    struct transfer *transfer = context;

    fd_close(&transfer->pipe[0]);
    return sources_write(transfer->job, transfer->pipe[1], !transfer->is_scan, error);
}

static int transfer_start(struct transfer *transfer, struct error *error)
{
    AUTO_FREE char *root = prepare_source(transfer->job, error);

    if (!root)
        return -1;
    if (pipe2(transfer->pipe, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot make a pipe");

    int result = child_start(&transfer->source, root, send_sources, transfer, error);
    fd_close(&transfer->pipe[1]);
    return result;
}

/* Reads the stream to its end, so that its writer can fail only for a reason of its own. */
static int transfer_finish(struct transfer *transfer, struct sha256_ctx *hash, struct error *error)
{
    static uint8_t block[TAR_BLOCK_SIZE];

    for (ssize_t size; (size = read(transfer->pipe[0], block, sizeof(block))) > 0;) {
        if (hash)
            sha256_update(hash, (size_t)size, block);
    }
    fd_close(&transfer->pipe[0]);
    return child_wait(&transfer->source, error);
}

int do_scan(json_t *job, json_t *result, struct error *error)
{
    struct transfer transfer = {job, .is_scan = true};
    uint8_t digest[SHA256_DIGEST_SIZE];
    char hex[2 * SHA256_DIGEST_SIZE + 1];
    struct sha256_ctx hash;

    sha256_init(&hash);
    if (transfer_start(&transfer, error) < 0 || transfer_finish(&transfer, &hash, error) < 0)
        return -1;
    sha256_digest(&hash, sizeof(digest), digest);
    text_hex(hex, span_of(digest, sizeof(digest)));
    json_object_set_new(result, "digest", json_string(hex));
    return 0;
}

/* A number without a group stands for the group too. */
static int find_owner(const char *name, struct account *owner, struct error *error)
{
    if (account_find(name, owner, error) < 0)
        return -1;
    if (strspn(name, "0123456789") == strlen(name))
        owner->gid = owner->uid;
    return 0;
}

/* Gives the entry its name in the image, and makes the directory that it goes into. */
static int place(struct destination *to, struct archive_entry *entry, struct error *error)
{
    const char *name = archive_entry_pathname(entry);
    const char *link = archive_entry_hardlink(entry);
    bool is_renamed = !to->is_directory && text_after(name, SOURCE_FILE);
    size_t prefix = strlen(SOURCE_MEMBER);

    if (to->files > 0)
        return FAIL(error, ERROR_INVALID, "for several sources, %s must end with a slash",
                    to->path);

    AUTO_FREE char *directory =
        xstrndup(to->path, is_renamed ? (size_t)(basename(to->path) - to->path) : strlen(to->path));
    AUTO_FREE char *path =
        is_renamed ? xstrdup(to->path) : xprintf("%s/%s", to->path, name + prefix);
    AUTO_FREE char *link_path = link ? xprintf("%s/%s", to->path, link + prefix) : NULL;

    archive_entry_copy_pathname(entry, path);
    if (link_path)
        archive_entry_copy_hardlink(entry, link_path);
    to->files += is_renamed;
    to->is_directory = !is_renamed;
    return make_owned_directories(directory, &to->owner, error);
}

static int receive_sources(void *context, struct error *error)
{
    const struct transfer *transfer = context;
    const char *owner = json_text_in(transfer->job, "owner");
    const json_t *mode = json_object_get(transfer->job, "mode");
    struct destination to = {json_text_in(transfer->job, "to")};
    AUTO_TAR struct archive *reader = tar_open(transfer->pipe[0]);
    AUTO_TAR struct archive *writer = tar_unpacker(true);
    struct archive_entry *entry;
    struct stat status;
    int found;

    to.is_directory =
        !*basename(to.path) || (stat(to.path, &status) == 0 && S_ISDIR(status.st_mode));
    if (find_owner(owner, &to.owner, error) < 0)
        return -1;
    while ((found = tar_next(reader, &entry, error)) > 0) {
        /* A directory that is a source makes the destination, and gives it no attributes. */
        bool is_source = text_equal(archive_entry_pathname(entry), SOURCE_MEMBER);

        if (*owner) {
            archive_entry_set_uid(entry, to.owner.uid);
            archive_entry_set_gid(entry, to.owner.gid);
        }
        if (mode)
            archive_entry_set_perm(entry, (mode_t)json_integer_value(mode));
        if (place(&to, entry, error) < 0 ||
            (!is_source && tar_pass(reader, entry, writer, error) < 0))
            return -1;
    }
    return found < 0 ? -1 : tar_check(writer, archive_write_close(writer), error);
}

int do_copy(json_t *job, UNUSED json_t *result, struct error *error)
{
    struct transfer transfer = {job};
    struct error failure;

    if (stack_mount(json_object_get(job, "layers"), UPPER, ROOT, error) < 0 ||
        transfer_start(&transfer, error) < 0)
        return -1;

    int received = child_run(ROOT, receive_sources, &transfer, &failure);
    if (transfer_finish(&transfer, NULL, error) < 0)
        return -1;
    if (received < 0)
        *error = failure;
    return received;
}
