#include "core/upload.h"

#include "base/memory.h"
#include "base/text.h"
#include "core/build_cache.h"

struct upload {
    struct list node; /* in core->uploads */
    struct core *core;
    char *tenant;
    char key[SHA256_HEX_SIZE];
    char *sha256;
    struct blob *blob;
};

static void make_key(char key[SHA256_HEX_SIZE], const char *tenant, const char *name)
{
    char hashed[SHA256_HEX_SIZE]; /* since a name need not be UTF-8 */

    sha256_hex(hashed, span_of_text(name));
    build_cache_key(key, tenant, json_pack("[ss]", "upload", hashed));
}

json_t *upload_get(const char *tenant, const char *name, const char *directory)
{
    char key[SHA256_HEX_SIZE];

    make_key(key, tenant, name);
    return build_cache_get(tenant, key, directory);
}

bool upload_find(const char *tenant, const char *name, uint64_t *size)
{
    AUTO_JSON json_t *entry = upload_get(tenant, name, NULL);

    *size = (uint64_t)json_integer_value(json_object_get(entry, "size"));
    return entry != NULL;
}

struct upload *upload_begin(struct core *core, const char *tenant, const char *name,
                            const char *sha256, struct error *error)
{
    size_t under_way = 0;

    LIST_EACH (other, &core->uploads, struct upload, node)
        under_way += text_equal(other->tenant, tenant);
    if (under_way == UPLOADS_PER_TENANT_MAX) {
        error_set(error, ERROR_BUSY, "%d uploads are under way already", UPLOADS_PER_TENANT_MAX);
        return NULL;
    }

    struct blob *blob = blob_new(core, tenant, UPLOAD_SIZE_MAX, error);
    if (!blob)
        return NULL;

    struct upload *upload = NEW(struct upload);
    upload->core = core;
    upload->tenant = xstrdup(tenant);
    upload->sha256 = sha256 ? xstrdup(sha256) : NULL;
    upload->blob = blob;
    make_key(upload->key, tenant, name);
    list_append(&core->uploads, &upload->node);
    return upload;
}

int upload_write(struct upload *upload, struct span bytes, struct error *error)
{
    return blob_write(upload->blob, bytes, error) < 0 ? FAIL_WRAP(error, "the upload") : 0;
}

int upload_finish(struct upload *upload, struct error *error)
{
    const char *digest = blob_digest(upload->blob);
    AUTO_JSON json_t *entry = json_object();

    if (upload->sha256 && !text_equal(upload->sha256, digest))
        return FAIL(error, ERROR_INVALID, "the upload's SHA-256 is %s, not %s", digest,
                    upload->sha256);
    return build_cache_put(upload->core, upload->tenant, upload->key, entry, upload->blob, NULL,
                           error);
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    list_remove(&upload->node);
    blob_free(upload->blob);
    free(upload->tenant);
    free(upload->sha256);
    free(upload);
}
