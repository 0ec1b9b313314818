/* The files of console/ and of xterm.js, which the build embeds. */
#pragma once

#include "base/span.h"

struct asset {
    const char *path; /* below /console/ */
    const char *type;
    const char *tag; /* for ETag */
    struct span content;
};

/* Ends with a zeroed one. */
extern const struct asset console_assets[];
