/*
 * What a COPY or an ADD takes, as a tar stream. It is written under the root of the source and
 * read under that of the image, so that each side's links resolve on that side.
 */
#pragma once

#include "builder/builder.h"

/* Each name in the stream starts with one of these. */
#define SOURCE_FILE "f/"   /* a file that was named itself, and may get another name */
#define SOURCE_MEMBER "d/" /* from inside a directory or an archive; alone, a directory itself */

/* Runs under the source's root. Without times, equal files give equal bytes. */
int sources_write(const json_t *job, int fd, bool with_times, struct error *error);
