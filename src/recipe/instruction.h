/* Cuts a Dockerfile into instructions: directives, comments, continued lines and here-documents. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/span.h"

struct lines {
    struct span rest;
    unsigned number; /* of the last that was taken */
};

/* Skips a byte order mark, and refuses what is not text. */
int lines_open(struct lines *lines, struct span text, struct error *error);
/* The line comes without its LF or CRLF. */
bool lines_next(struct lines *lines, struct span *line);

/* Takes the parser directives at the top, and sets *escape if one names it. */
int directives_take(struct lines *lines, char *escape, struct error *error);

/* The next instruction on one line, without white space at its ends; or NULL. Sets its first line.
 */
char *instruction_take(struct lines *lines, char escape, unsigned *line);

/* Whether the word, as word_take gives it, opens a here-document. */
bool document_is_marker(const char *word);
/* Takes the here-document of a marker: {"name", "content", "expands"}, and "lines" as written. */
json_t *document_take(struct lines *lines, const char *marker, struct error *error);
