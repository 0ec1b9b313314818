/* What ENV and ARG do with their pairs (compose.h). */
#pragma once

#include "recipe/recipe.h"
#include "recipe/word.h"

/* Every value is expanded before any is set. */
int variables_set(struct expansion *expansion, const json_t *pairs, json_t *env,
                  struct error *error);
/* A value is the build's, or else the default, or else that of an ARG before any FROM. */
int variables_declare(struct expansion *expansion, const struct recipe *recipe, const json_t *pairs,
                      json_t *arguments, struct error *error);
