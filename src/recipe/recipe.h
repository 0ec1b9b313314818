/*
 * A recipe is what a build follows: stages of steps, made from a Dockerfile or from E2B's list of
 * steps. Variables depend on the base image, so each step is expanded only when its turn comes,
 * into an action that has none left. Nothing here does I/O.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/span.h"

#define DOCKERFILE_MAX KIB(512)
#define RECIPE_STAGES_MAX 64
#define RECIPE_STEPS_MAX 1024         /* in all stages together */
#define RECIPE_VARIABLES_MAX KIB(128) /* names and values: of a stage's ENVs, and of its ARGs */

enum recipe_verb {
    RECIPE_RUN,
    RECIPE_COPY,
    RECIPE_ADD,
    RECIPE_ENV,
    RECIPE_ARG,
    RECIPE_USER,
    RECIPE_WORKDIR,
    RECIPE_SHELL,
    RECIPE_CMD,
    RECIPE_ENTRYPOINT,
};

struct recipe_step {
    enum recipe_verb verb;
    unsigned line; /* of the Dockerfile, or the step's number in a list */
    char *text;    /* one line, for logs */
    /* COPY --from: a stage's name or number, or else a template or an image. Or NULL. */
    char *from;
    char *upload;    /* holds its sources in place of the build's context; or NULL */
    bool is_forced;  /* neither it nor a later step of its stage is taken from the cache */
    json_t *details; /* for recipe_expand alone */
};

enum recipe_origin {
    ORIGIN_ANY, /* an earlier stage, "scratch", a template or an image: the first that fits */
    ORIGIN_TEMPLATE,
    ORIGIN_IMAGE,
    ORIGIN_ARCHIVE, /* an upload that holds an OCI layout or the output of `docker save` */
};

struct recipe_stage {
    enum recipe_origin origin;
    char *from; /* with its variables expanded */
    char *name; /* in lower case; or NULL */
    unsigned line;
    struct recipe_step *steps;
    size_t step_count;
};

struct recipe {
    struct recipe_stage *stages; /* at least one */
    size_t stage_count;
    bool is_list;        /* of steps, which have numbers where a Dockerfile's have lines */
    bool starts_at_home; /* with no WORKDIR, a step starts in the home of its user */

    /* For recipe_expand alone. */
    json_t *arguments; /* those that the build was given */
    json_t *globals;   /* the ARGs before any FROM */
    char escape;
};

/* `arguments` is an object of strings, or NULL. Fails with ERROR_INVALID, naming the line. */
struct recipe *recipe_parse_dockerfile(struct span text, const json_t *arguments,
                                       struct error *error);
/* One stage, with no steps. */
struct recipe *recipe_new(enum recipe_origin origin, const char *from);
/* Harmless on NULL. */
void recipe_free(struct recipe *recipe);

/* The host, with its port, of the registry that holds an image. The caller frees it. */
char *image_registry(const char *reference);

/*
 * A stage's scope is a JSON object. It starts with what its base has of these, and steps change it:
 *   "env"                          an object of strings, which is always there
 *   "user", "workdir"              strings; "" is root, and the user's home
 *   "shell", "cmd", "entrypoint"   arrays of arguments
 *   "arguments"                    the ARGs, which only a stage of the same recipe passes on
 * recipe_expand may keep other members in it; they end with the stage.
 *
 * An action is a JSON object too, and with the files below it decides the next layer. Its "do" is:
 *   "nothing"
 *   "run"     "argv"; "env", with the ARGs; "user" and "workdir", which may be "";
 *             optionally "script", which is made a program whose path is appended to "argv"
 *   "mkdir"   "path", absolute; "user", who owns what is made
 *   "copy"    "sources": patterns below the root of the context or of `from`;
 *             "texts": [{"name", "content"}], from here-documents;
 *             "to": absolute, ending with a slash if it must be a directory;
 *             optionally "owner": USER or USER:GROUP; "mode": a number;
 *             "unpack": true to extract those sources that are tar archives
 */

/* Decides where a stage starts whose base names no directory. Call it before its first step. */
void recipe_settle_workdir(const struct recipe *recipe, json_t *scope);
/* Applies the step to `scope`, and returns its action. The caller adds the line to an error. */
json_t *recipe_expand(const struct recipe *recipe, const struct recipe_step *step, json_t *scope,
                      struct error *error);
