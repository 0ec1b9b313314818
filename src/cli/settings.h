/* The options of `airlock serve`. No I/O happens here. */
#pragma once

#include <stdio.h>

#include "base/log.h"
#include "core/core.h"

#define POOLS_MAX 32
#define POOL_SIZE_MAX 1024
#define SETTINGS_MAX 64

/* As they were typed; mcp_profile.h reads them. */
struct mcp_settings {
    const char *template;
    const char *vcpu;
    const char *memory;
    const char *disk;
    const char *policy;
    const char *idle_timeout;
    const char *max_sandboxes;
    struct texts allowed;
    struct texts secrets;
};

/* Text points into the arguments, or into the config file's text. */
struct settings {
    const char *config_path; /* or NULL */
    bool wants_check;
    bool is_flagged[SETTINGS_MAX]; /* which options the command line gave */
    const char *listen;
    const char *domain;         /* or NULL */
    const char *data_directory; /* NULL for the default */
    const char *runtime;
    const char *certificate;
    const char *key;
    const char *ceiling_path;
    struct log_config log;
    bool has_public_metrics;
    bool wants_help;
    struct mcp_settings mcp;
    struct core_config core;
    struct pool_config pools[POOLS_MAX];
};

/* May write into the arguments. argv[0] is the command's name. */
int settings_parse(struct settings *settings, int argc, char **argv, struct error *error);
/*
 * Has to follow if there is a `config_path`. Adds the keys for which no flag was given. `text` has
 * a NUL after its `length` bytes, and is written into. An error starts with FILE:LINE.
 */
int settings_parse_file(struct settings *settings, char *text, size_t length, struct error *error);
void settings_describe(FILE *to);
