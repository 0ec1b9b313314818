#include "core/build_cache.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/job.h"

/* A blob has these suffixes while it is written, and then until it is flushed. */
#define PARTIAL ".part"
#define UNFLUSHED ".new"
#define ROOM_CHECK_INTERVAL MIB(16)

struct blob {
    struct list node; /* in core->blobs */
    struct core *core;
    char *tenant;
    char *path;
    int fd;
    EVP_MD_CTX *hash;
    uint64_t size;
    uint64_t size_max;
    uint64_t next_room_check;
    char digest[SHA256_HEX_SIZE];
};

static char *path_of(const char *name, const char *suffix)
{
    return xprintf(BUILD_CACHE_DIRECTORY "/%s%s", name, suffix);
}

static bool is_whole(UNUSED void *context, const char *path)
{
    return !strstr(path, PARTIAL) && !strstr(path, UNFLUSHED);
}

int build_cache_open(struct error *error)
{
    trees_remove_unless(BUILD_CACHE_DIRECTORY "/*", is_whole, NULL);
    return directory_make(BUILD_CACHE_DIRECTORY, 0700, error);
}

void build_cache_key(char key[SHA256_HEX_SIZE], const char *tenant, json_t *subject)
{
    AUTO_JSON json_t *whole = json_pack("[iso]", BUILD_CACHE_FORMAT, tenant, subject);
    AUTO_FREE char *text = json_dumps(whole, JSON_COMPACT | JSON_SORT_KEYS);

    CHECK(text);
    sha256_hex(key, span_of_text(text));
}

struct blob *blob_new(struct core *core, const char *tenant, uint64_t size_max, struct error *error)
{
    struct blob *blob = NEW(struct blob);
    char id[ID_SIZE];

    id_generate(id, "");
    list_append(&core->blobs, &blob->node);
    blob->core = core;
    blob->tenant = xstrdup(tenant);
    blob->path = path_of(id, PARTIAL);
    blob->size_max = size_max;
    blob->hash = EVP_MD_CTX_new();
    CHECK(blob->hash && EVP_DigestInit(blob->hash, EVP_sha256()));
    blob->fd = open(blob->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (blob->fd >= 0)
        return blob;
    error_set_errno(error, "cannot write to the build cache");
    blob_free(blob);
    return NULL;
}

int blob_write(struct blob *blob, struct span bytes, struct error *error)
{
    if (bytes.length > blob->size_max - blob->size)
        return FAIL(error, ERROR_INVALID, "it is larger than %" PRIu64 " MiB",
                    blob->size_max / MIB(1));
    if (blob->size >= blob->next_room_check) {
        if (admission_check_save(error) < 0)
            return FAIL(error, ERROR_DISK_FULL, "the host's disk is too full for builds");
        if (admission_check_stored(blob->core, blob->tenant, error) < 0)
            return -1;
        blob->next_room_check = blob->size + ROOM_CHECK_INTERVAL;
    }
    if (fd_write_all(blob->fd, bytes) < 0)
        return FAIL_ERRNO(error, "cannot write to the build cache");
    CHECK(EVP_DigestUpdate(blob->hash, bytes.data, bytes.length));
    blob->size += bytes.length;
    return 0;
}

const char *blob_digest(struct blob *blob)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size;

    if (!blob->digest[0]) {
        CHECK(EVP_DigestFinal(blob->hash, digest, &size));
        text_hex(blob->digest, span_of(digest, size));
    }
    return blob->digest;
}

void blob_free(struct blob *blob)
{
    if (!blob)
        return;
    list_remove(&blob->node);
    unlink(blob->path);
    fd_close(&blob->fd);
    EVP_MD_CTX_free(blob->hash);
    free(blob->tenant);
    free(blob->path);
    free(blob);
}

uint64_t blobs_unfinished_size(struct core *core, const char *tenant)
{
    uint64_t size = 0;

    LIST_EACH (blob, &core->blobs, struct blob, node) {
        if (!tenant || text_equal(blob->tenant, tenant))
            size += blob->size;
    }
    return size;
}

static bool link_into(const char *path, const char *directory, const char *digest)
{
    if (!directory)
        return true;

    AUTO_FREE char *target = xprintf("%s/%s", directory, digest);
    return link(path, target) == 0 || errno == EEXIST;
}

/* In the order in which another thread renames it. */
static bool use_blob(const char *digest, const char *directory)
{
    static const char *const suffixes[] = {UNFLUSHED, ""};

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        AUTO_FREE char *path = path_of(digest, suffixes[i]);

        if (utimensat(AT_FDCWD, path, NULL, 0) == 0 && link_into(path, directory, digest))
            return true;
    }
    return false;
}

json_t *build_cache_get(const char *key, const char *directory)
{
    AUTO_FREE char *path = path_of(key, ".json");
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = {0};

    if (fd < 0 || fd_read_all(fd, BUILD_CACHE_ENTRY_MAX, &text) < 0)
        return NULL;

    AUTO_JSON json_t *entry = json_loads(buffer_text(&text), 0, NULL);
    const char *digest = json_string_value(json_object_get(entry, "blob"));
    if (digest && !use_blob(digest, directory))
        return NULL;
    futimens(fd, NULL);
    return TAKE(entry);
}

struct cached_file {
    const char *path;
    int64_t used_s;
    uint64_t size;
};

static int newest_first(const void *a, const void *b)
{
    int64_t first = ((const struct cached_file *)a)->used_s;
    int64_t second = ((const struct cached_file *)b)->used_s;

    return (first < second) - (first > second);
}

static void trim(uint64_t limit)
{
    glob_t found = {0};
    uint64_t total = 0;
    size_t count = 0;
    struct stat status;

    glob(BUILD_CACHE_DIRECTORY "/*", GLOB_NOSORT, NULL, &found);

    AUTO_FREE struct cached_file *files = xzalloc((found.gl_pathc + 1) * sizeof(*files));
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];

        if (is_whole(NULL, path) && stat(path, &status) == 0)
            files[count++] =
                (struct cached_file){path, status.st_mtime, (uint64_t)status.st_blocks * S_BLKSIZE};
    }
    qsort(files, count, sizeof(*files), newest_first);
    for (size_t i = 0; i < count; i++) {
        total += files[i].size;
        if (total > limit)
            unlink(files[i].path);
    }
    globfree(&found);
}

/* `context` is the digest of a new blob, or NULL. */
static int settle(void *context, struct error *error)
{
    struct statvfs disk;

    if (context) {
        AUTO_FREE char *unflushed = path_of(context, UNFLUSHED);
        AUTO_FREE char *path = path_of(context, "");

        if (file_sync(unflushed, error) < 0)
            return -1;
        if (rename(unflushed, path) < 0)
            return FAIL_ERRNO(error, "cannot make %s", path);
    }
    if (statvfs(".", &disk) < 0)
        return FAIL_ERRNO(error, "cannot measure the data directory");
    trim(LESSER(BUILD_CACHE_MAX, disk.f_blocks * disk.f_frsize / BUILD_CACHE_DISK_SHARE));
    return 0;
}

static void on_settled(void *context, const struct error *error)
{
    if (error)
        log_error("%s", error->message);
    free(context);
}

/* Returns 1 if it is new. */
static int keep_blob(struct blob *blob, const char *directory, struct error *error)
{
    const char *digest = blob_digest(blob);
    AUTO_FREE char *path = path_of(digest, UNFLUSHED);

    if (use_blob(digest, directory))
        return 0;
    if (!link_into(blob->path, directory, digest) || rename(blob->path, path) < 0)
        return FAIL_ERRNO(error, "cannot write to the build cache");
    return 1;
}

/* It is not flushed: one that a crash cuts short is not JSON, and so is missing. */
static int write_entry(const char *key, const json_t *entry, struct error *error)
{
    AUTO_FREE char *path = path_of(key, ".json");
    AUTO_FREE char *text = json_dumps(entry, JSON_COMPACT);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0 || fd_write_all(fd, span_of_text(text)) < 0)
        return FAIL_ERRNO(error, "cannot write to the build cache");
    return 0;
}

int build_cache_put(struct core *core, const char *key, json_t *entry, struct blob *blob,
                    const char *directory, struct error *error)
{
    int is_new = blob ? keep_blob(blob, directory, error) : 0;

    if (is_new < 0)
        return -1;
    if (blob) {
        json_object_set_new(entry, "blob", json_string(blob_digest(blob)));
        json_object_set_new(entry, "size", json_integer((json_int_t)blob->size));
    }
    job_start_for(core, blob ? blob->tenant : "", settle, on_settled,
                  is_new ? xstrdup(blob_digest(blob)) : NULL);
    return write_entry(key, entry, error);
}
