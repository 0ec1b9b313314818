/* The options of `airlock serve`. No I/O happens here. */
#pragma once

#include <stdio.h>

#include "core/core.h"

#define POOLS_MAX 32
#define POOL_SIZE_MAX 1024

/* Text points into the arguments. */
struct settings {
    const char *listen;
    const char *domain;         /* or NULL */
    const char *data_directory; /* NULL for the default */
    const char *runtime;
    const char *certificate;
    const char *key;
    const char *ceiling_path;
    bool wants_help;
    struct core_config core;
    struct pool_config pools[POOLS_MAX];
};

/* May write into the arguments. argv[0] is the command's name. */
int settings_parse(struct settings *settings, int argc, char **argv, struct error *error);
void settings_describe(FILE *to);
