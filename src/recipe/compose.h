/*
 * How a front end puts a recipe together. A step's details are a JSON object, in which a "word" is
 * text that word_expand will read:
 *   RUN, CMD, ENTRYPOINT   "argv", or "command" for the stage's shell
 *   RUN                    or "script", a program; optionally "user", for this step alone
 *   SHELL                  "argv"
 *   ENV, ARG               "pairs": [[word, word]]; an ARG with no default lacks the second
 *   USER, WORKDIR          "word"
 *   COPY, ADD              "sources": words; "to": a word; optionally the words "owner" and "mode",
 *                          and "texts": [{"name", "content", "expands"}]
 */
#pragma once

#include "recipe/recipe.h"

/* With no stage yet. */
struct recipe *recipe_begin(const json_t *arguments);
/* What these two return is valid until the next of its kind is added. */
struct recipe_stage *recipe_add_stage(struct recipe *recipe, enum recipe_origin origin,
                                      const char *from, struct error *error);
/* Adds to the last stage, and takes `details`, also if it fails. */
struct recipe_step *recipe_add_step(struct recipe *recipe, enum recipe_verb verb, unsigned line,
                                    const char *text, json_t *details, struct error *error);

/* Whether a source of COPY or ADD is a URL or a Git repository. */
bool source_is_remote(const char *source);
#define REMOTE_SOURCE_REFUSAL "only local files can be sources; fetch others in a RUN step"
