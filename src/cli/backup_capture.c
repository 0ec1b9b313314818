/*
 * A server records a change before it removes what the old record named. So files that were opened
 * between two readings of the database, both of which name them, are whole. The capture reads until
 * a reading names nothing new, and copies the database as that one saw it.
 */
#include <errno.h>
#include <glob.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"
#include "cli/backup.h"
#include "cli/backup_format.h"
#include "core/blueprint.h"
#include "core/vm.h"
#include "store/releases.h"
#include "store/secrets.h"
#include "store/snapshots.h"

#define READINGS_MAX 1000
#define COPY_PREFIX DATABASE_FILE ".backup-"

static void want(struct capture *capture, char *pattern)
{
    json_object_set_new(capture->patterns, pattern, json_true());
    free(pattern);
}

static void want_directory(struct capture *capture, const char *directory)
{
    if (*directory)
        want(capture, xprintf("%s/*", directory));
}

static void want_state(struct capture *capture, const char *id, const json_t *json)
{
    struct blueprint blueprint = blueprint_read(json);

    want(capture, xprintf(STATES_DIRECTORY "/%s/*", id));
    if (*blueprint.base)
        want(capture, xprintf(BASES_DIRECTORY "/%s/*", blueprint.base));
    want_directory(capture, blueprint.vmm);
    want_directory(capture, blueprint.boot);
    want_directory(capture, blueprint.image);
}

/* After a reboot a record says "running" until a server has started. */
static bool has_lost_its_vm(const struct sandbox_record *record)
{
    AUTO_FREE char *path = xprintf(VMS_DIRECTORY "/%s/" VM_SOCKET, record->id);
    AUTO_CLOSE int keeper = unix_connect(path, SOCK_SEQPACKET);

    return keeper < 0 && (errno == ECONNREFUSED || errno == ENOENT);
}

static bool has_disk_at_rest(const struct sandbox_record *record)
{
    enum sandbox_state state = record->state;

    if (state == SANDBOX_RUNNING)
        return has_lost_its_vm(record);
    return state == SANDBOX_PAUSED || state == SANDBOX_STOPPED || state == SANDBOX_FAILED;
}

static void want_sandbox(void *context, struct sandbox_record *record)
{
    struct capture *capture = context;

    if (record->state != SANDBOX_DELETING)
        json_object_set_new(capture->sandboxes, record->id, json_boolean(record->saved[0]));
    if (record->saved[0]) {
        want_state(capture, record->saved, record->blueprint);
    } else if (has_disk_at_rest(record)) {
        want(capture, xprintf(VMS_DIRECTORY "/%s/" VM_DISK, record->id));
        want_directory(capture, blueprint_read(record->blueprint).image);
    }
    sandbox_record_release(record);
}

static void want_snapshot(void *context, struct snapshot_record *record)
{
    struct capture *capture = context;

    capture->checkpoints++;
    want_state(capture, record->saved, record->blueprint);
    snapshot_record_release(record);
}

/* Its base is booted again when it is needed. */
static void want_release(void *context, const struct release_record *record)
{
    struct capture *capture = context;

    capture->releases++;
    want_directory(capture, record->image);
}

static int read_records(struct capture *capture, struct store *store, struct error *error)
{
    AUTO_SECRET struct secret_record sample = {0};

    json_object_clear(capture->sandboxes);
    capture->checkpoints = capture->releases = 0;
    if (store_load_sandboxes(store, want_sandbox, capture, error) < 0 ||
        store_load_snapshots(store, want_snapshot, capture, error) < 0 ||
        store_load_releases(store, want_release, capture, error) < 0)
        return -1;

    int found = store_get_any_secret(store, &sample, error);
    capture->has_secrets = found > 0;
    return found < 0 ? -1 : 0;
}

/* Takes the descriptor. */
static int add_file(struct capture *capture, const char *pattern, const char *path, int fd,
                    struct error *error)
{
    struct captured_file *file = NEW(struct captured_file);
    struct stat status;

    *file = (struct captured_file){.path = xstrdup(path), .pattern = xstrdup(pattern), .fd = fd};
    list_append(&capture->files, &file->node);
    if (fd < 0 || fstat(fd, &status) < 0)
        return FAIL_ERRNO(error, "cannot open %s", path);
    if (!S_ISREG(status.st_mode) || !backup_path_is_valid(path))
        return FAIL(error, ERROR_PRECONDITION, "%s is no file that a server would keep", path);
    file->modified = status.st_mtim;
    return 0;
}

static void file_free(struct captured_file *file)
{
    list_remove(&file->node);
    fd_close(&file->fd);
    free(file->path);
    free(file->pattern);
    free(file);
}

static int is_fatal(UNUSED const char *directory, int cause)
{
    return cause != ENOENT;
}

static int open_matches(struct capture *capture, const char *pattern, struct error *error)
{
    glob_t found = {0};
    int result = glob(pattern, 0, is_fatal, &found) == GLOB_ABORTED
                     ? FAIL_ERRNO(error, "cannot list %s", pattern)
                     : 0;

    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++) {
        int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        if (fd >= 0 || errno != ENOENT)
            result = add_file(capture, pattern, found.gl_pathv[i], fd, error);
    }
    globfree(&found);
    return result;
}

/* Brings the open files into line with one reading. Returns whether it named anything new. */
static int follow_records(struct capture *capture, struct store *store, struct error *error)
{
    AUTO_JSON json_t *earlier = capture->patterns;
    bool has_news = false;
    const char *pattern;
    json_t *unused;

    capture->patterns = json_object();
    if (read_records(capture, store, error) < 0)
        return -1;
    LIST_EACH (file, &capture->files, struct captured_file, node) {
        if (!json_object_get(capture->patterns, file->pattern))
            file_free(file);
    }
    json_object_foreach (capture->patterns, pattern, unused) {
        if (json_object_get(earlier, pattern))
            continue;
        has_news = true;
        if (open_matches(capture, pattern, error) < 0)
            return -1;
    }
    return has_news;
}

static bool is_own(void *own, const char *path)
{
    return text_equal(own, path);
}

static int copy_database(struct capture *capture, struct store *store, struct error *error)
{
    char path[] = COPY_PREFIX "XXXXXX";
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0)
        return FAIL_ERRNO(error, "cannot make room for a copy of " DATABASE_FILE);
    /* Those of backups that were killed. One under way has its own open. */
    trees_remove_unless(COPY_PREFIX "*", is_own, path);

    int result = store_copy(store, path, error);
    unlink(path);
    return result < 0 ? -1 : add_file(capture, DATABASE_FILE, DATABASE_FILE, fd_take(&fd), error);
}

static int settle(struct capture *capture, struct store *store, struct error *error)
{
    for (int reading = 0; reading < READINGS_MAX; reading++) {
        if (store_begin(store, SURVIVES_CRASH, error) < 0)
            return -1;

        int has_news = follow_records(capture, store, error);
        if (has_news == 0)
            return store_end(store, copy_database(capture, store, error), error);
        if (store_end(store, has_news, error) < 0)
            return -1;
    }
    return FAIL(error, ERROR_BUSY, "the server saves new states faster than they can be opened");
}

int capture_take(struct capture *capture, struct error *error)
{
    *capture = (struct capture){.patterns = json_object(), .sandboxes = json_object()};
    list_init(&capture->files);

    struct store *store = store_open_to_read(DATABASE_FILE, error);
    int result = store ? settle(capture, store, error) : -1;
    store_close(store);
    /* Only now: a key is made before the first record that needs it. */
    for (const char *const *name = backup_key_files; result == 0 && *name; name++)
        result = open_matches(capture, *name, error);
    return result;
}

bool capture_has(const struct capture *capture, const char *pattern)
{
    LIST_EACH (file, &capture->files, struct captured_file, node) {
        if (text_equal(file->pattern, pattern))
            return true;
    }
    return false;
}

void capture_release(struct capture *capture)
{
    LIST_EACH (file, &capture->files, struct captured_file, node)
        file_free(file);
    json_decref(capture->patterns);
    json_decref(capture->sandboxes);
}
