/* Turns E2B's list of steps into a recipe. No I/O; trusts nothing. */
#pragma once

#include "recipe/recipe.h"

struct e2b_build {
    struct recipe *recipe;
    bool ignores_cache;
    json_t *registries; /* these three may be NULL */
    json_t *start;
    json_t *ready;
};

/* Release `build` even after a failure. */
int e2b_build_read(json_t *body, struct e2b_build *build, struct error *error);
void e2b_build_release(struct e2b_build *build);

/* The name of the upload for a `filesHash`, which the caller frees. */
char *e2b_upload_name(const char *hash, struct error *error);
