/*
 * What builds keep for later: uploads, pulled images and the outcomes of steps. An entry is a JSON
 * object under a key, and may name a blob by "blob", its digest, and "size". Any file of the cache
 * can vanish when room is needed, so a build gives those that it uses a name in its own directory.
 */
#pragma once

#include "base/crypto.h"
#include "core/core.h"

/* It is part of every key. Raise it when the same job would make another layer. */
#define BUILD_CACHE_FORMAT 1
#define BUILD_CACHE_MAX ((uint64_t)64 << 30)
#define BUILD_CACHE_DISK_SHARE 4 /* it also keeps to a quarter of the file system */
#define BUILD_CACHE_FILES_PER_TENANT_MAX 20000
#define BUILD_CACHE_ENTRY_MAX MIB(1)

/* Drops what an earlier server had not finished. */
int build_cache_open(struct error *error);

/* Takes over `subject`. */
void build_cache_key(char key[SHA256_HEX_SIZE], const char *tenant, json_t *subject);

/* NULL if it is missing. With a `directory`, its blob is then there too, named by its digest. */
json_t *build_cache_get(const char *tenant, const char *key, const char *directory);

struct blob;

/* Adds the members for `blob`, which may be NULL, to `entry`. `directory` is as above. */
int build_cache_put(struct core *core, const char *tenant, const char *key, json_t *entry,
                    struct blob *blob, const char *directory, struct error *error);

/* Until it is freed, it counts against the tenant's quota of disk. */
struct blob *blob_new(struct core *core, const char *tenant, uint64_t size_max,
                      struct error *error);
int blob_write(struct blob *blob, struct span bytes, struct error *error);
/* Nothing may be written after this. */
const char *blob_digest(struct blob *blob);
/* Harmless on NULL. */
void blob_free(struct blob *blob);
/* `tenant` is NULL for everyone's. */
uint64_t blobs_unfinished_size(struct core *core, const char *tenant);
