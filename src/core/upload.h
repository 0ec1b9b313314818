/*
 * Archives that tenants send for their builds: contexts and images. Here they are opaque bytes,
 * kept in the build cache under a name of the tenant's choice until room is needed.
 */
#pragma once

#include "base/crypto.h"
#include "core/core.h"

#define UPLOAD_SIZE_MAX ((uint64_t)8 << 30)
#define UPLOADS_PER_TENANT_MAX 16 /* under way at once */

struct upload;

/* Whether it is there, and then its size. */
bool upload_find(const char *tenant, const char *name, uint64_t *size);

/* With `sha256`, in hex, the bytes must have that digest. */
struct upload *upload_begin(struct core *core, const char *tenant, const char *name,
                            const char *sha256, struct error *error);
int upload_write(struct upload *upload, struct span bytes, struct error *error);
/* Replaces any upload of that name. */
int upload_finish(struct upload *upload, struct error *error);
/* Drops one that is unfinished. Harmless on NULL. */
void upload_free(struct upload *upload);

/* Its cache entry, as build_cache_get returns it. */
json_t *upload_get(const char *tenant, const char *name, const char *directory);
