/* Unpacking a backup. Its files are checked in a directory of their own, and only then moved in. */
#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/backup.h"
#include "cli/backup_format.h"
#include "core/checksum.h"
#include "core/vm.h"

#define READ_SIZE KIB(256)
#define STAGED(path) RESTORE_STAGING "/" path
#define LEFT_OUT "the backup that it was restored from has only its checkpoints"

static int fail_to_read(struct archive *archive, struct error *error)
{
    return FAIL(error, ERROR_INVALID, "the backup is damaged or cut short: %s",
                archive_error_string(archive) ?: "it has no index");
}

static json_t *read_json(struct archive *archive, struct archive_entry *entry, struct error *error)
{
    size_t size = LESSER((size_t)archive_entry_size(entry), BACKUP_JSON_MAX);
    AUTO_FREE char *text = xzalloc(size + 1);

    if (archive_read_data(archive, text, size) < 0) {
        fail_to_read(archive, error);
        return NULL;
    }

    json_t *value = json_loadb(text, size, 0, NULL);
    if (!value)
        error_set(error, ERROR_INVALID, "the backup is damaged: %s is not JSON",
                  archive_entry_pathname(entry));
    return value;
}

static bool is_named(struct archive_entry *entry, const char *name)
{
    return text_equal(archive_entry_pathname(entry) ?: "", name);
}

static json_t *read_header(struct archive *archive, int input, struct error *error)
{
    struct archive_entry *entry;

    archive_read_support_filter_zstd(archive);
    archive_read_support_format_tar(archive);
    if (archive_read_open_fd(archive, input, READ_SIZE) != ARCHIVE_OK ||
        archive_read_next_header(archive, &entry) != ARCHIVE_OK ||
        !is_named(entry, BACKUP_HEADER)) {
        error_set(error, ERROR_INVALID, "this is not a backup of Airlock");
        return NULL;
    }

    AUTO_JSON json_t *header = read_json(archive, entry, error);
    json_int_t format = json_integer_value(json_object_get(header, "format"));
    if (header && format != BACKUP_FORMAT) {
        error_set(error, ERROR_PRECONDITION,
                  "the backup has format %" JSON_INTEGER_FORMAT ", and this Airlock reads %d",
                  format, BACKUP_FORMAT);
        return NULL;
    }
    return TAKE(header);
}

/* A jail's uid has to enter a pinned directory, which is mounted for it. */
static int make_parent(const char *path, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *parent = dirname(copy);

    if (directory_make(parent, 0700, error) < 0)
        return -1;
    if (text_after(parent, STAGED(PINNED_DIRECTORY "/")) && chmod(parent, 0755) < 0)
        return FAIL_ERRNO(error, "cannot open up %s", parent);
    return 0;
}

/* Adds to `found` what the file has come to hold. */
static int unpack_file(struct archive *archive, struct archive_entry *entry, json_t *found,
                       struct error *error)
{
    const char *name = archive_entry_pathname(entry) ?: "";
    AUTO_FREE char *path = xprintf(STAGED("%s"), name);
    const void *bytes;
    size_t size;
    la_int64_t offset;
    int status;

    if (archive_entry_filetype(entry) != AE_IFREG || !backup_path_is_valid(name))
        return FAIL(error, ERROR_INVALID, "'%s' does not belong in a backup", name);
    if (make_parent(path, error) < 0)
        return -1;

    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || fchmod(fd, archive_entry_perm(entry) & ACCESSPERMS) < 0)
        return FAIL_ERRNO(error, "cannot create %s", name);
    while ((status = archive_read_data_block(archive, &bytes, &size, &offset)) == ARCHIVE_OK) {
        if (fd_write_at(fd, span_of(bytes, size), (uint64_t)offset) < 0)
            return FAIL_ERRNO(error, "cannot write %s", name);
    }
    if (status != ARCHIVE_EOF)
        return fail_to_read(archive, error);
    if (ftruncate(fd, archive_entry_size(entry)) < 0 ||
        json_object_set_new(found, name, checksum_describe(fd, true)) < 0)
        return FAIL_ERRNO(error, "cannot write %s", name);
    return 0;
}

static int check_files(json_t *found, json_t *index, struct error *error)
{
    const char *name;
    json_t *description;

    if (!json_object_get(index, DATABASE_FILE))
        return FAIL(error, ERROR_INVALID, "the backup is damaged: it has no database");
    json_object_foreach (index, name, description) {
        if (!json_equal(description, json_object_get(found, name)))
            return FAIL(error, ERROR_INVALID, "the backup is damaged: %s is not as it was written",
                        name);
    }
    json_object_foreach (found, name, description) {
        AUTO_FREE char *path = xprintf(STAGED("%s"), name);

        if (json_object_get(index, name))
            continue;
        if (!backup_path_is_disk(name))
            return FAIL(error, ERROR_INVALID, "the backup is damaged: its index lacks %s", name);
        if (tree_remove(dirname(path), error) < 0)
            return -1;
    }
    return 0;
}

static int unpack_files(struct archive *archive, struct error *error)
{
    AUTO_JSON json_t *found = json_object();
    struct archive_entry *entry;

    for (;;) {
        if (archive_read_next_header(archive, &entry) != ARCHIVE_OK)
            return fail_to_read(archive, error);
        if (is_named(entry, BACKUP_INDEX))
            break;
        if (unpack_file(archive, entry, found, error) < 0)
            return -1;
    }

    AUTO_JSON json_t *index = read_json(archive, entry, error);
    return index ? check_files(found, index, error) : -1;
}

struct correction {
    struct store *store;
    int result;
    struct error *error;
    json_int_t with_memory;
    json_int_t with_disk;
    json_int_t left_out;
};

/* No sandbox has a VM here, and some have no disk. */
static void correct_record(void *context, struct sandbox_record *record)
{
    struct correction *correction = context;
    AUTO_FREE char *disk = xprintf(STAGED(VMS_DIRECTORY "/%s/" VM_DISK), record->id);

    if (record->saved[0]) {
        correction->with_memory++;
    } else if (access(disk, F_OK) == 0) {
        correction->with_disk++;
        if (record->state == SANDBOX_PAUSED || record->state == SANDBOX_RUNNING)
            record->state = SANDBOX_STOPPED;
    } else if (record->state != SANDBOX_DELETING) {
        correction->left_out++;
        record->state = SANDBOX_FAILED;
        record->failure = record->failure ?: xstrdup(LEFT_OUT);
    }
    if (correction->result >= 0)
        correction->result = store_update_sandbox(correction->store, record, correction->error);
    sandbox_record_release(record);
}

static int correct_records(struct correction *correction, struct error *error)
{
    struct store *store = correction->store = store_open(STAGED(DATABASE_FILE), error);
    int result = store ? store_begin(store, SURVIVES_CRASH, error) : -1;

    correction->error = error;
    if (result == 0) {
        result = store_load_sandboxes(store, correct_record, correction, error);
        result = store_end(store, LESSER(result, correction->result), error);
    }
    store_close(store);
    return result;
}

static bool move_out(void *context, const char *path)
{
    int *result = context;

    if (!text_equal(path, STAGED(DATABASE_FILE)) && rename(path, text_after(path, STAGED(""))) < 0)
        *result = -1;
    return true;
}

/* The database comes last, and only once all that it names would survive a power cut. */
static int move_in(struct error *error)
{
    AUTO_CLOSE int here = open(".", O_DIRECTORY | O_CLOEXEC);
    int result = 0;

    if (syncfs(here) == 0)
        trees_remove_unless(STAGED("*"), move_out, &result);
    else
        result = -1;
    if (result < 0 || fsync(here) < 0 || rename(STAGED(DATABASE_FILE), DATABASE_FILE) < 0 ||
        fsync(here) < 0)
        return FAIL_ERRNO(error, "cannot put the restored files in place");
    return 0;
}

json_t *backup_restore(int input, struct error *error)
{
    struct archive *archive = archive_read_new();
    struct correction correction = {0};

    CHECK(archive);
    AUTO_JSON json_t *header = read_header(archive, input, error);
    bool is_done = header && unpack_files(archive, error) == 0 &&
                   correct_records(&correction, error) == 0 && move_in(error) == 0;
    archive_read_free(archive);
    tree_remove(RESTORE_STAGING, &(struct error){0});
    if (!is_done)
        return NULL;
    // clang-format off
    return json_pack("{sO? sI sI sI}",
                     "created_at", json_object_get(header, "created_at"),
                     "with_memory", correction.with_memory,
                     "with_disk", correction.with_disk,
                     "left_out", correction.left_out);
    // clang-format on
}
