/*
 * A template is a name with releases and tags. It belongs to one tenant, or is built in and visible
 * to all, and exists for as long as it has a release.
 */
#pragma once

#include "core/bundle.h"
#include "core/release.h"

#define TEMPLATE_BASE "base"
#define TEMPLATE_INTERPRETER "code-interpreter-v1"
#define TAG_DEFAULT "latest"
#define TAGS_PER_TEMPLATE_MAX 100

struct tag {
    struct list node;
    char *name;
    struct release *release;
    int64_t moved_ms;
};

struct template
{
    struct list node; /* in core->templates, by name */
    struct core *core;
    char *tenant; /* "" if it is built in */
    char *name;
    char *description; /* or NULL */
    struct list tags;  /* by name */
    size_t release_count;
    struct bundle *files; /* of one that is built in */
};

/* Reads the tenants' templates from the store. */
int templates_load(struct core *core, struct error *error);
void templates_release(struct core *core);

bool template_is_built_in(const struct template *template);
bool template_is_visible(const struct template *template, const char *tenant);
/* The tenant's own or a built-in one, by name or alias. Fails with ERROR_NOT_FOUND. */
struct template *template_find(struct core *core, const char *tenant, const char *name,
                               struct error *error);
/* A new array: of one release, or without one of the whole template. */
json_t *template_tag_names(const struct template *template, const struct release *release);
/* NULL if there is none. */
struct tag *template_find_tag(const struct template *template, const char *name);
/*
 * NAME, NAME:TAG or NAME@sha256:HEX. Fails with ERROR_NOT_FOUND, or with ERROR_PRECONDITION if the
 * tag or digest matches nothing.
 */
struct release *template_resolve(struct core *core, const char *tenant, const char *reference,
                                 struct error *error);

/* Whether the tags are well spelled, and that template, new or not, has room for them. */
int template_check_new_tags(struct core *core, const char *tenant, const char *name, json_t *tags,
                            struct error *error);

/* These changes are durable and whole. A built-in template refuses them with ERROR_FORBIDDEN. */

/* Moves an array of tags to the release. */
int template_tag(struct release *release, json_t *tags, struct error *error);
/* The same for the outcome of a build, which joins its template if it is new. */
int template_publish(struct release *release, const char *build_id, json_t *tags,
                     struct error *error);
/* Removes an array of tags, skipping those that are not there. Their releases stay. */
int template_untag(struct template *template, json_t *tags, struct error *error);
/* With its tags. The last release takes the template with it. */
int template_delete_release(struct release *release, struct error *error);
int template_delete(struct template *template, struct error *error);

/* template_name.c. The checks fail with ERROR_INVALID. */

/* Whether it reads as NAME, NAME:TAG, NAME@sha256:HEX or NAME@blake3:HEX. */
bool template_reference_is_valid(const char *reference);
bool template_reference_is_interpreter(const char *reference);
/* Whether it is kept for a built-in template, even one that is not prepared yet. */
bool template_name_is_built_in(const char *name);
/* What an alias stands for, or else `name`. */
const char *template_real_name(const char *name);
/* Whether a tenant may give it to a template. */
int template_check_name(const char *name, struct error *error);
int template_check_tags(json_t *tags, struct error *error);

/* template_cache.c: the built-in templates. */

/* Reads them from the cache, and opens their images for bundle_pin. */
int templates_gather(struct core *core, const char *cache, struct error *error);
/* Adds the interpreter, if the cache has gained it since then. */
int templates_gather_prepared(struct core *core, struct error *error);
/*
 * Comes before template_resolve where a template is about to be used. If the reference names one
 * that is not prepared yet, that begins, and until it is done this fails with ERROR_UNAVAILABLE.
 */
int template_provide(struct core *core, const char *reference, struct error *error);

/* For that file. The first takes over the caller's hold on the release. */
void template_add_release(struct release *release);
void template_point_tag(struct release *release, const char *name, int64_t moved_ms);
