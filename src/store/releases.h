/* Records of tenants' releases and tags. A template has none of its own. */
#pragma once

#include "base/json.h"
#include "store/store.h"

/* Both kinds borrow what they point to. */
struct release_record {
    const char *tenant;
    const char *template_name;
    const char *digest;
    const char *build_id;
    const char *image; /* a pinned directory */
    json_t *layers;    /* an array of {digest, offset, size} */
    json_t *config;
    int64_t created_ms;
};

struct tag_record {
    const char *tenant;
    const char *template_name;
    const char *name;
    const char *digest;
    int64_t moved_ms;
};

/* Of one that exists, only `build_id` changes. */
int store_put_release(struct store *store, const struct release_record *record,
                      struct error *error);
/* With its tags. Without a digest, all of the template. */
int store_delete_releases(struct store *store, const char *tenant, const char *template_name,
                          const char *digest, struct error *error);
/* Oldest first. */
int store_load_releases(struct store *store,
                        void (*visit)(void *context, const struct release_record *record),
                        void *context, struct error *error);

int store_put_tag(struct store *store, const struct tag_record *record, struct error *error);
int store_delete_tag(struct store *store, const char *tenant, const char *template_name,
                     const char *name, struct error *error);
int store_load_tags(struct store *store,
                    void (*visit)(void *context, const struct tag_record *record), void *context,
                    struct error *error);
