/* Container images: pulling or loading one, and unpacking all its layers into one of ours. */
#include <dirent.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "builder/builder.h"
#include "builder/child.h"
#include "builder/digest.h"
#include "builder/tar.h"

#define LAYOUT SCRATCH "/layout"
#define DOCUMENT_MAX MIB(4)
#define INDEX_DEPTH_MAX 4
#define SHA256_DIGITS 64
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

static int open_resolved(int directory, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (uint64_t)flags | O_CLOEXEC, .resolve = resolve};

    return (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
}

/* The digest that a member is named for, or NULL. `docker save` has HEX.json, and crane sha256:HEX.
 */
static char *digest_in(const char *path)
{
    const char *blob = text_after(path, "blobs/");
    size_t digits = strspn(path, "0123456789abcdef");

    if (text_after(path, "sha256:"))
        return xstrdup(path);
    if (digits == SHA256_DIGITS && text_equal(path + digits, ".json"))
        return xprintf("sha256:%.*s", SHA256_DIGITS, path);
    if (!blob)
        return NULL;

    char *digest = xstrdup(blob);
    char *slash = strchr(digest, '/');
    if (slash)
        *slash = ':';
    return digest;
}

static int open_member(const char *path, struct error *error)
{
    AUTO_CLOSE int layout = open(LAYOUT, O_PATH | O_CLOEXEC);
    int fd = open_resolved(layout, path, O_RDONLY | O_NONBLOCK, RESOLVE_IN_ROOT);

    return fd < 0 ? FAIL_ERRNO(error, "the image has no %s", path) : fd;
}

/* `diff_id` is for a layer whose name gives no digest, and may be NULL. */
static int check_member(const char *path, const char *diff_id, struct error *error)
{
    AUTO_FREE char *digest = digest_in(path);
    AUTO_CLOSE int fd = open_member(path, error);

    if (fd < 0)
        return -1;
    if ((digest || diff_id) && digest_check(fd, !digest, digest ?: diff_id, error) < 0)
        return FAIL_WRAP(error, "the image's %s is damaged", path);
    return 0;
}

static json_t *read_document(const char *path, struct error *error)
{
    AUTO_CLOSE int fd = open_member(path, error);
    AUTO_BUFFER struct buffer text = {0};
    json_error_t problem;

    if (fd < 0 || check_member(path, NULL, error) < 0)
        return NULL;
    if (fd_read_all(fd, DOCUMENT_MAX, &text) < 0) {
        error_set_errno(error, "cannot read the image's %s", path);
        return NULL;
    }

    json_t *document = json_loads(buffer_text(&text), 0, &problem);
    if (!document)
        error_set(error, ERROR_INVALID, "the image's %s is not JSON: %s", path, problem.text);
    return document;
}

static char *blob_path(const json_t *descriptor)
{
    char *path = xprintf("blobs/%s", json_text_in(descriptor, "digest"));
    char *colon = strchr(path, ':');

    if (colon)
        *colon = '/';
    return path;
}

/* What names no platform is taken to be for ours. */
static bool is_for_us(const json_t *platform)
{
    const char *os = json_text_in(platform, "os");
    const char *architecture = json_text_in(platform, "architecture");

    return (!*os || text_equal(os, "linux")) &&
           (!*architecture || text_equal(architecture, "amd64"));
}

static const char *tag_of(const json_t *descriptor)
{
    return json_text_in(json_object_get(descriptor, "annotations"),
                        "org.opencontainers.image.ref.name");
}

/* Its entries may be one image's platforms, or several names for one image. */
static json_t *follow_index(const json_t *index, struct error *error)
{
    const json_t *chosen = NULL;
    json_t *descriptor;
    size_t i;

    json_array_foreach (json_object_get(index, "manifests"), i, descriptor) {
        const json_t *platform = json_object_get(descriptor, "platform");

        if (!is_for_us(platform))
            continue;
        if (chosen && !text_equal(tag_of(chosen), tag_of(descriptor)) &&
            !text_equal(json_text_in(chosen, "digest"), json_text_in(descriptor, "digest"))) {
            error_set(error, ERROR_INVALID,
                      "the layout holds several images, such as '%s' and '%s'", tag_of(chosen),
                      tag_of(descriptor));
            return NULL;
        }
        chosen = chosen ? chosen : descriptor;
    }
    if (!chosen) {
        error_set(error, ERROR_INVALID, "there is no image for linux/amd64");
        return NULL;
    }

    AUTO_FREE char *path = blob_path(chosen);
    return read_document(path, error);
}

/* In the form that `docker save` has: {"Config": path, "Layers": [path]}. */
static json_t *read_oci_manifest(struct error *error)
{
    AUTO_JSON json_t *document = read_document("index.json", error);
    json_t *descriptor;
    size_t i;

    for (int depth = 0; depth < INDEX_DEPTH_MAX && json_object_get(document, "manifests");
         depth++) {
        AUTO_JSON json_t *index = TAKE(document);

        document = follow_index(index, error);
    }
    if (!document)
        return NULL;

    AUTO_FREE char *config = blob_path(json_object_get(document, "config"));
    json_t *layers = json_array();
    json_array_foreach (json_object_get(document, "layers"), i, descriptor) {
        AUTO_FREE char *path = blob_path(descriptor);

        json_array_append_new(layers, json_string(path));
    }
    return json_pack("{ss so}", "Config", config, "Layers", layers);
}

static json_t *read_manifest(struct error *error)
{
    if (access(LAYOUT "/manifest.json", F_OK) < 0)
        return read_oci_manifest(error);

    AUTO_JSON json_t *images = read_document("manifest.json", error);
    if (images && json_array_size(images) != 1) {
        error_set(error, ERROR_INVALID, "the archive holds %zu images, where one is needed",
                  json_array_size(images));
        return NULL;
    }
    return json_incref(json_array_get(images, 0));
}

static const char *name_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static bool is_dots(const char *name)
{
    return text_equal(name, ".") || text_equal(name, "..");
}

static int empty_directory(struct error *error)
{
    DIR *directory = opendir(".");
    int result = 0;

    if (!directory)
        return FAIL_ERRNO(error, "cannot list a directory");
    for (const struct dirent *entry; result == 0 && (entry = readdir(directory));)
        result = is_dots(entry->d_name) ? 0 : tree_remove(entry->d_name, error);
    closedir(directory);
    return result;
}

static int apply_whiteout(const char *path, struct error *error)
{
    const char *name = name_of(path);
    const char *victim = text_after(name, WHITEOUT);
    AUTO_FREE char *parent = xprintf("/%.*s", (int)(name - path), path);

    if (!victim || !*victim || is_dots(victim))
        return 0;

    /* A link on the way is about to be replaced by a directory, which has nothing to hide. */
    AUTO_CLOSE int directory =
        open_resolved(AT_FDCWD, parent, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (directory < 0 || fchdir(directory) < 0)
        return 0;
    return text_equal(name, OPAQUE) ? empty_directory(error) : tree_remove(victim, error);
}

/* A pass of its own, since whiteouts hide only what earlier layers have, wherever they stand. */
static int apply_whiteouts(void *fd, struct error *error)
{
    AUTO_TAR struct archive *reader = tar_open(*(int *)fd);
    struct archive_entry *entry;
    int found;

    while ((found = tar_next(reader, &entry, error)) > 0) {
        if (apply_whiteout(archive_entry_pathname(entry), error) < 0)
            return -1;
    }
    return found;
}

/* Two directories merge. Anything else replaces what was there. */
static int make_way(struct archive_entry *entry, struct error *error)
{
    AUTO_FREE char *path = xstrdup(archive_entry_pathname(entry));
    struct stat old;

    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    if (lstat(path, &old) < 0 ||
        S_ISDIR(old.st_mode) == (archive_entry_filetype(entry) == AE_IFDIR))
        return 0;
    return tree_remove(path, error);
}

static int apply_files(void *fd, struct error *error)
{
    AUTO_TAR struct archive *reader = tar_open(*(int *)fd);
    AUTO_TAR struct archive *writer = tar_unpacker(true);
    struct archive_entry *entry;
    int found;

    while ((found = tar_next(reader, &entry, error)) > 0) {
        if (text_after(name_of(archive_entry_pathname(entry)), WHITEOUT))
            continue;
        if (make_way(entry, error) < 0 || tar_pass(reader, entry, writer, error) < 0)
            return -1;
    }
    return found < 0 ? -1 : tar_check(writer, archive_write_close(writer), error);
}

static int apply_layer(const char *path, bool is_first, struct error *error)
{
    AUTO_CLOSE int fd = open_member(path, error);

    if (fd < 0 || (!is_first && child_run(UPPER, apply_whiteouts, &fd, error) < 0))
        return -1;
    if (lseek(fd, 0, SEEK_SET) < 0)
        return FAIL_ERRNO(error, "cannot read it again");
    return child_run(UPPER, apply_files, &fd, error);
}

static int unpack_layout(bool checks_layers, json_t *result, struct error *error)
{
    AUTO_JSON json_t *manifest = read_manifest(error);
    AUTO_JSON json_t *image =
        manifest ? read_document(json_text_in(manifest, "Config"), error) : NULL;
    json_t *layers = json_object_get(manifest, "Layers");
    json_t *diff_ids = json_object_get(json_object_get(image, "rootfs"), "diff_ids");
    json_t *layer;
    size_t i;

    if (!image)
        return -1;
    if (!is_for_us(image))
        return FAIL(error, ERROR_INVALID, "the image is for %s/%s, not linux/amd64",
                    json_text_in(image, "os"), json_text_in(image, "architecture"));
    json_array_foreach (layers, i, layer) {
        const char *path = json_string_value(layer) ?: "";
        const char *diff_id = json_string_value(json_array_get(diff_ids, i));

        fprintf(stderr, "Unpacking layer %zu of %zu\n", i + 1, json_array_size(layers));
        if ((checks_layers && check_member(path, diff_id, error) < 0) ||
            apply_layer(path, i == 0, error) < 0)
            return FAIL_WRAP(error, "layer %zu", i + 1);
    }
    json_object_set(result, "config", json_object_get(image, "config"));
    return tree_remove(LAYOUT, error);
}

int do_load(json_t *job, json_t *result, struct error *error)
{
    if (tar_unpack(json_text_in(job, "source"), LAYOUT, error) < 0)
        return -1;
    return unpack_layout(true, result, error);
}

int do_pull(json_t *job, json_t *result, struct error *error)
{
    const char *credentials = json_text_in(job, "credentials");
    AUTO_FREE char *source = xprintf("docker://%s", json_text_in(job, "image"));
    AUTO_FREE char *login =
        *credentials ? xprintf("--src-creds=%s", credentials) : xstrdup("--src-no-creds");

    /* The policy is about signatures. TLS and digests are still verified. */
    if (TOOL_RUN(BUILDER_PULL_TOOLS, error, BUILDER_PULLER, "--insecure-policy", "copy",
                 "--remove-signatures", "--retry-times=2", login, source,
                 "oci:" LAYOUT ":image") < 0)
        return -1;
    return unpack_layout(false, result, error);
}
