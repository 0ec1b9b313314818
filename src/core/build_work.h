/*
 * What a build needs while it runs. build.c accepts and ends builds, build_steps.c walks the
 * recipe, build_source.c finds what it starts from, and build_jobs.c gets jobs done or finds them
 * cached.
 *
 * The walk never waits in the middle of a step. A function that needs a job done starts it and
 * returns WORK_WAITS; once the outcome is known, the step is taken again from its beginning.
 *
 * An image here is a JSON object: "layers", lowest first, each {"blob", "size", "path", "offset"};
 * "scope", as recipe/recipe.h has it; "history", the key of the last step that led to it; and, from
 * a template, its configuration as "release".
 */
#pragma once

#include "core/build.h"
#include "core/build_vm.h"

#define BUILDS_DIRECTORY "builds"
#define WORK_WAITS 1

struct build_work {
    struct build *build;
    struct core *core;
    char *directory;
    uint64_t held_size; /* of the blobs in it, which no trimming of the cache frees */
    uv_timer_t timer;   /* starts it, and is then its deadline */

    /* From the request. */
    struct recipe *recipe;
    size_t target;
    char *context;
    bool ignores_cache;
    bool pulls_again;
    bool starts_command;
    uint32_t timeout_s;
    json_t *registries;
    json_t *network_policy;
    json_t *grants;
    json_t *placeholders; /* the variables that stand for the secrets */
    struct shape builder_shape;
    struct release_config config; /* it owns what this points to */
    json_t *uploads;              /* their cache entries, by name */

    /* Where the walk is. */
    bool is_needed[RECIPE_STAGES_MAX];
    json_t *images[RECIPE_STAGES_MAX]; /* of each stage, so far */
    size_t stage;
    size_t step;
    bool is_announced;
    bool is_forced;
    json_t *action; /* of the step, once it is expanded */

    json_t *templates;      /* their images, by reference */
    struct buffer releases; /* that it holds */
    json_t *outcomes;       /* of jobs, by key */
    char awaited_key[SHA256_HEX_SIZE];
    bool awaits_step;
    struct build_vm *builder;
    bool builder_pulls;
    struct publication *publication;
};

/* build.c. The work is gone after this. `error` is NULL after a success. */
void build_end(struct build *build, const struct error *error);

/* build_steps.c */

/* Goes on until it has to wait, or the build has ended. */
void work_advance(struct build_work *work);

/* build_source.c */

/* The stage before `stage` that has this name or, if allowed, this number; or -1. */
int work_find_stage(const struct build_work *work, size_t stage, const char *name, bool by_number);
/* These return 0 and a new reference in *image, or WORK_WAITS, or -1. */
int work_find_base(struct build_work *work, json_t **image, struct error *error);
int work_find_copy_source(struct build_work *work, const char *from, json_t **image,
                          struct error *error);
void work_drop_releases(struct build_work *work);

/* build_jobs.c */

struct build_job {
    json_t *action; /* all that decides its outcome, but for the three below */
    json_t *layers; /* or NULL */
    /* Or NULL. An earlier step counts even if it left no layer: it had the same VM in its hands. */
    json_t *history;
    json_t *source; /* an upload's cache entry, an array of layers, or NULL */
    /* Stands for `source` in the key, if it is not NULL. */
    const char *source_digest;
    json_t *extras; /* members that the builder gets and the key leaves out; or NULL */
    bool ignores_cache;
};

/* Returns 0 and, in *outcome, a cache entry with its "key"; or WORK_WAITS, or -1. The work keeps
 * it. */
int work_get_done(struct build_work *work, const struct build_job *job, json_t **outcome,
                  struct error *error);
/* For a handler whose owner is the work. */
void work_log_output(void *owner, struct span bytes);
/* Borrows from the layer or the cache entry. */
struct layer work_read_layer(const json_t *json);
/* What lets RUN steps through the gateway, unless their `env` says otherwise. */
json_t *work_run_extras(const struct build_work *work, const json_t *env);
/* Adds "path" to a cache entry whose blob is in the work's directory, and counts it as held. */
void work_locate(struct build_work *work, json_t *entry);
