/* A Dockerfile's words: quotes, escapes and variables, much as a shell reads them. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/span.h"

/* Bytes made and characters compared, by all words of one step together. */
#define EXPANSION_WORK_MAX MIB(1)
#define EXPANSION_DEPTH_MAX 16 /* of ${...} inside ${...} */

struct expansion {
    const json_t *env;       /* objects of strings, or NULL */
    const json_t *arguments; /* for names that `env` lacks */
    char escape;
    bool is_trial; /* only the syntax counts, so ${name?} passes */
    size_t work;
};

/* The next word of `text` as it is written, or NULL. White space in quotes does not end it. */
char *word_take(const char **text, char escape);

/* Both take and return UTF-8, and fail with ERROR_INVALID. */
char *word_expand(struct expansion *expansion, const char *word, struct error *error);
/* For a here-document, in which quotes are text. */
char *word_expand_document(struct expansion *expansion, const char *text, struct error *error);

/* A word that stands for `text`, with a backslash for the escape. */
char *word_quote(const char *text, bool keeps_variables);
