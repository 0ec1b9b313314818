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
#include "core/build_cache_room.h"
#include "core/job.h"
#include "core/upload.h"

/* A blob's suffix from when it is whole until it is flushed. */
#define UNFLUSHED ".new"
/* For each tenant between two trims, so that a flood of small blobs cannot put those off. */
#define FLUSHES_MAX 64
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

/* `tenant` is NULL for a file that has none. */
static char *path_of(const char *tenant, const char *name, const char *suffix)
{
    if (!tenant)
        return xprintf(BUILD_CACHE_DIRECTORY "/%s%s", name, suffix);
    return xprintf(BUILD_CACHE_TENANTS "/%s/%s%s", tenant, name, suffix);
}

static int make_directory_of(const char *tenant, struct error *error)
{
    AUTO_FREE char *path = xprintf(BUILD_CACHE_TENANTS "/%s", tenant);

    return directory_make(path, 0700, error);
}

static bool is_whole(UNUSED void *context, const char *path)
{
    return !strstr(basename(path), BUILD_CACHE_PARTIAL) && !strstr(basename(path), UNFLUSHED);
}

int build_cache_open(struct error *error)
{
    trees_remove_unless(BUILD_CACHE_DIRECTORY "/*", is_whole, NULL);
    trees_remove_unless(BUILD_CACHE_TENANTS "/*/*", is_whole, NULL);
    return directory_make(BUILD_CACHE_TENANTS, 0700, error);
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
    blob->path = path_of(NULL, id, BUILD_CACHE_PARTIAL);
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
static bool use_blob(const char *tenant, const char *digest, const char *directory)
{
    static const char *const suffixes[] = {UNFLUSHED, ""};

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        AUTO_FREE char *path = path_of(tenant, digest, suffixes[i]);

        if (utimensat(AT_FDCWD, path, NULL, 0) == 0 && link_into(path, directory, digest))
            return true;
    }
    return false;
}

static json_t *read_entry(const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error missing;

    if (file_read(AT_FDCWD, path, BUILD_CACHE_ENTRY_MAX, &text, &missing) < 0)
        return NULL;
    return json_loads(buffer_text(&text), 0, NULL);
}

/* Of the files without a tenant. Only the key tells whose an entry is, and blobs were shared. */
static json_t *adopt_entry(const char *tenant, const char *key, const char *path)
{
    AUTO_FREE char *old_path = path_of(NULL, key, ".json");
    AUTO_JSON json_t *entry = read_entry(old_path);
    const char *digest = json_string_value(json_object_get(entry, "blob"));
    struct error ignored;

    if (!entry || make_directory_of(tenant, &ignored) < 0 || rename(old_path, path) < 0)
        return NULL;
    if (digest) {
        AUTO_FREE char *old_blob = path_of(NULL, digest, "");
        AUTO_FREE char *blob = path_of(tenant, digest, "");

        file_link(old_blob, blob, &ignored);
    }
    return TAKE(entry);
}

json_t *build_cache_get(const char *tenant, const char *key, const char *directory)
{
    AUTO_FREE char *path = path_of(tenant, key, ".json");
    AUTO_JSON json_t *entry = read_entry(path) ?: adopt_entry(tenant, key, path);
    const char *digest = json_string_value(json_object_get(entry, "blob"));

    if (!entry || (digest && !use_blob(tenant, digest, directory)))
        return NULL;
    utimensat(AT_FDCWD, path, NULL, 0);
    return TAKE(entry);
}

/* Settling: trimming the cache and flushing its new blobs. One job does it for all that is due. */

struct settling {
    struct core *core;
    bool has_more;
};

/* One that cannot be flushed is dropped, or it would be tried for ever. */
static void flush_blob(const char *unflushed)
{
    AUTO_FREE char *path = xstrndup(unflushed, strlen(unflushed) - strlen(UNFLUSHED));
    struct error error;

    if (file_sync(unflushed, &error) == 0 && rename(unflushed, path) == 0)
        return;
    log_error("cannot keep %s: %s", path, strerror(errno));
    unlink(unflushed);
}

static bool flush_tenant(void *context, const char *directory)
{
    struct settling *settling = context;
    AUTO_FREE char *pattern = xprintf("%s/*" UNFLUSHED, directory);
    glob_t found = {0};
    size_t count;

    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (count = 0; count < LESSER(found.gl_pathc, FLUSHES_MAX); count++)
        flush_blob(found.gl_pathv[count]);
    /* On a file system that takes no change, another round would do no better. */
    settling->has_more |= count < found.gl_pathc && access(found.gl_pathv[0], F_OK) < 0;
    globfree(&found);
    return true;
}

static int settle(void *settling, struct error *error)
{
    struct statvfs disk;

    if (statvfs(".", &disk) < 0)
        return FAIL_ERRNO(error, "cannot measure the data directory");

    uint64_t size = LESSER(BUILD_CACHE_MAX, disk.f_blocks * disk.f_frsize / BUILD_CACHE_DISK_SHARE);
    build_cache_trim(
        (struct cache_room){size, LESSER(size, UPLOAD_SIZE_MAX), BUILD_CACHE_FILES_PER_TENANT_MAX});
    trees_remove_unless(BUILD_CACHE_TENANTS "/*", flush_tenant, settling);
    return 0;
}

static void settle_soon(struct core *core);

static void on_settled(void *context, const struct error *error)
{
    AUTO_FREE struct settling *settling = context;
    struct core *core = settling->core;

    if (error)
        log_error("%s", error->message);
    core->build_cache_settles = false;
    if (core->build_cache_has_grown || settling->has_more)
        settle_soon(core);
}

static void settle_soon(struct core *core)
{
    core->build_cache_has_grown = core->build_cache_settles;
    if (core->build_cache_settles)
        return;

    struct settling *settling = NEW(struct settling);
    settling->core = core;
    core->build_cache_settles = true;
    job_start(core, settle, on_settled, settling);
}

static int keep_blob(struct blob *blob, const char *directory, struct error *error)
{
    const char *digest = blob_digest(blob);
    AUTO_FREE char *path = path_of(blob->tenant, digest, UNFLUSHED);

    if (use_blob(blob->tenant, digest, directory))
        return 0;
    if (!link_into(blob->path, directory, digest) || rename(blob->path, path) < 0)
        return FAIL_ERRNO(error, "cannot write to the build cache");
    return 0;
}

/* It is not flushed: one that a crash cuts short is not JSON, and so is missing. */
static int write_entry(const char *path, const json_t *entry, struct error *error)
{
    AUTO_FREE char *text = json_dumps(entry, JSON_COMPACT);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0 || fd_write_all(fd, span_of_text(text)) < 0)
        return FAIL_ERRNO(error, "cannot write to the build cache");
    return 0;
}

int build_cache_put(struct core *core, const char *tenant, const char *key, json_t *entry,
                    struct blob *blob, const char *directory, struct error *error)
{
    AUTO_FREE char *path = path_of(tenant, key, ".json");
    AUTO_FREE char *old_path = path_of(NULL, key, ".json");

    if (make_directory_of(tenant, error) < 0 || (blob && keep_blob(blob, directory, error) < 0))
        return -1;
    if (blob) {
        json_object_set_new(entry, "blob", json_string(blob_digest(blob)));
        json_object_set_new(entry, "size", json_integer((json_int_t)blob->size));
    }

    int result = write_entry(path, entry, error);
    if (result == 0)
        unlink(old_path); /* or it would be adopted once this one is evicted */
    settle_soon(core);
    return result;
}
