/*
 * A build follows a recipe in microVMs, and publishes the result as a release. Builds and their
 * logs are kept in memory: they end with the server, and their finished steps stay in the cache.
 */
#pragma once

#include "base/id.h"
#include "core/release.h"
#include "recipe/recipe.h"

#define BUILD_ID_PREFIX "bld_"
#define BUILDS_RUNNING_MAX 4 /* on the host; others wait */
#define BUILDS_RUNNING_PER_TENANT_MAX 2
#define BUILDS_UNFINISHED_MAX 16  /* for each tenant */
#define BUILDS_FINISHED_MAX 32    /* for each tenant; the oldest are forgotten */
#define BUILD_LOG_MAX MIB(1)      /* past it the oldest lines are dropped */
#define BUILD_LOG_LINE_MAX KIB(4) /* longer ones are split */
#define BUILD_TIMEOUT_DEFAULT_S 3600
#define BUILD_TIMEOUT_MAX_S 21600

/* Comes straight from a client. Any member but the first three may be left zero. */
struct build_request {
    const char *tenant;
    const char *name;
    struct recipe *recipe; /* build_start takes it, also if it fails */
    const char *id;        /* from id_generate, for a caller that had to name it earlier */
    json_t *tags;
    const char *target;  /* the stage to publish, if not the last */
    const char *context; /* the name of an upload */
    bool ignores_cache;
    bool pulls_again;
    uint32_t timeout_s;

    json_t *registries;     /* {"host": {"username", "password"}} */
    json_t *network_policy; /* of RUN steps; without one they reach all public addresses */
    json_t *secrets;        /* {"VAR": "secret name"}, for RUN steps */
    struct shape builder;   /* of the VMs that build; by default no smaller than the release's */

    /* Of the release. `user` and `workdir` override the recipe's; `env` and `inherited` are unused.
     */
    struct release_config config;
    bool starts_command; /* `config.start` is the image's ENTRYPOINT and CMD */
};

enum build_state {
    BUILD_WAITING,
    BUILD_RUNNING,
    BUILD_SUCCEEDED,
    BUILD_FAILED,
    BUILD_CANCELED,
};

enum build_phase {
    BUILD_PHASE_BASE,
    BUILD_PHASE_STEP,
    BUILD_PHASE_PUBLISH,
};

struct build_line {
    int64_t time_ms;
    bool is_output; /* of a guest; the others are the server's own */
    char text[];    /* printable UTF-8, with no line end */
};

struct build {
    struct list node; /* in core->builds, oldest first */
    struct core *core;
    char id[ID_SIZE];
    char *tenant;
    char *name;
    json_t *tags;
    struct shape shape; /* as it was asked for */
    int64_t ordinal;
    /* When one of its tenant's last started. Each has it, as any may be forgotten. */
    int64_t last_turn;
    int64_t created_ms;
    int64_t finished_ms;

    enum build_state state;
    enum build_phase phase; /* where it is, or where it failed */
    unsigned line;          /* likewise: of the stage or the step */
    unsigned steps_run;
    unsigned steps_cached;
    struct error failure;         /* if it failed or was canceled */
    char digest[SHA256_HEX_SIZE]; /* of the release, if it succeeded */

    struct build_log *log;
    struct list watchers;
    struct build_work *work; /* NULL once nothing of it runs */
};

struct build_watcher {
    struct list node; /* append it to `watchers`, and remove it to stop; it keeps the build known */
    /* There are new lines, or the build has ended. */
    void (*on_change)(struct build_watcher *watcher);
};

struct build *build_start(struct core *core, const struct build_request *request,
                          struct error *error);
/* Fails with ERROR_NOT_FOUND. */
struct build *build_find(struct core *core, const char *tenant, const char *id,
                         struct error *error);
/* Harmless on one that has ended. */
void build_cancel(struct build *build);

static inline bool build_has_ended(const struct build *build)
{
    return build->state >= BUILD_SUCCEEDED;
}

/* Lines count from 0. Returns the first that is kept from *number on, and moves past it; or NULL.
 */
const struct build_line *build_next_line(const struct build *build, uint64_t *number);

/* The bytes that uploads and builds under way keep on disk. `tenant` is NULL for everyone's. */
uint64_t builds_held_size(struct core *core, const char *tenant);

int builds_open(struct error *error);
/* Fails those under way. */
void builds_stop(struct core *core);
void builds_release(struct core *core);
