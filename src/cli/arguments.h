/* The command line of the client commands. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/json.h"

/* The groups of options that a command may take. */
enum {
    TAKES_JSON = 1 << 0,
    TAKES_QUIET = 1 << 1,
    TAKES_SANDBOX = 1 << 2,
    TAKES_NAME = 1 << 3,
    TAKES_ENV = 1 << 4,
    TAKES_USER = 1 << 5,
    TAKES_PROCESS = 1 << 6,
    TAKES_STREAMS = 1 << 7,
    TAKES_COPY = 1 << 8,
    TAKES_KEY = 1 << 9,
    TAKES_SECRET = 1 << 10,
    TAKES_LIMIT = 1 << 11,
    TAKES_FORK = 1 << 12,
    TAKES_CHECKPOINT = 1 << 13,
    TAKES_ROLLBACK = 1 << 14,
    TAKES_IDLE = 1 << 15,
    TAKES_KEEP = 1 << 16,
    TAKES_BUILD = 1 << 17,
    TAKES_MCP = 1 << 18,
    TAKES_DATA_DIRECTORY = 1 << 19,
};

struct syntax {
    unsigned options;
    size_t operands_min;
    size_t operands_max;
    /* After the operands comes a command for the guest, whose options are not ours. */
    bool ends_with_program;
};

/* Text points into argv, and is NULL for an option that was not given. */
struct arguments {
    const char *verb; /* the last word of the command's name */
    const char **operands;
    size_t operand_count;
    json_t *program; /* an array of strings */

    bool wants_help;
    bool wants_json;
    bool is_quiet;
    bool is_interactive;
    bool wants_terminal;
    bool is_admin;
    bool is_lasting;
    bool stays_suspended;
    const char *template;
    const char *name;
    const char *tenant;
    const char *user;
    const char *directory;
    const char *copy;
    const char *data_directory;
    const char *expires;
    const char *rate;
    const char *count;
    const char *idle_action;
    const char *file;
    const char *archive;
    const char *login;
    uint64_t keep; /* or 0 */
    /* Durations, as the API wants them. */
    char *timeout;
    char *idle_timeout; /* or "never" */
    char *rolling;
    json_t *env;
    json_t *allowed;        /* each --allow, as it was typed */
    json_t *network_policy; /* from those and --policy, or NULL */
    json_t *secrets;        /* variables and the names of their secrets */
    json_t *hosts;
    json_t *resources;
    json_t *build; /* the options that are members of a request for a build */
};

/* argv[0] is the verb. Release the arguments even after a failure. */
int arguments_parse(struct arguments *arguments, const struct syntax *syntax, int argc, char **argv,
                    struct error *error);
/* As the API wants it: a bare number is seconds. The caller frees the result. */
char *arguments_duration(const char *text);
bool arguments_never_idle(const struct arguments *arguments);
void arguments_release(struct arguments *arguments);
void arguments_describe(const struct syntax *syntax, FILE *to);
