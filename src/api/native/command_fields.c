#include "api/native/command_fields.h"

#include <ctype.h>

#include "api/common/fields.h"
#include "api/common/process_strings.h"
#include "base/clock.h"
#include "base/text.h"

#define ARGUMENTS_TOTAL_MAX KIB(256)
#define CWD_MAX 4096
/* Longer ones would not fit in nanoseconds, and will not be outlived either. */
#define TIMEOUT_MAX_MS (INT64_C(100) * 365 * 24 * 60 * 60 * 1000)
#define TERMINAL_DEFAULT_COLUMNS 80
#define TERMINAL_DEFAULT_ROWS 24

static int read_arguments(json_t *body, json_t **arguments, struct error *error)
{
    size_t total = 0;
    size_t index;
    json_t *argument;

    if (field_require(body, "command", error) < 0 ||
        field_array(body, "command", 1, COMMAND_ARGUMENTS_MAX, arguments, error) < 0)
        return -1;
    json_array_foreach (*arguments, index, argument) {
        if (!json_is_string(argument))
            return FAIL_FIELD(error, ERROR_MISFIT, "command", "must hold only strings");
        total += json_string_length(argument) + 1;
    }
    if (total > ARGUMENTS_TOTAL_MAX)
        return FAIL_FIELD(error, ERROR_INVALID, "command", "is longer than %zu bytes",
                          ARGUMENTS_TOTAL_MAX);
    return 0;
}

static int read_cwd(json_t *body, const char **value, struct error *error)
{
    if (field_text(body, "cwd", 1, CWD_MAX, value, error) < 0)
        return -1;

    const char *cwd = *value;
    if (!cwd)
        return 0;
    if (text_after(cwd, "//") || text_after(cwd, "\\\\") ||
        (isalpha((unsigned char)cwd[0]) && cwd[1] == ':'))
        return FAIL_FIELD(error, ERROR_INVALID, "cwd",
                          "must be a Linux path, without a drive or a network share");
    for (; *cwd; cwd++) {
        if (iscntrl((unsigned char)*cwd))
            return FAIL_FIELD(error, ERROR_INVALID, "cwd", "must not hold control characters");
    }
    return 0;
}

struct size_fields {
    const char *object;
    const char *columns;
    const char *rows;
};

static int read_size(json_t *body, struct size_fields fields, struct command *command,
                     struct error *error)
{
    json_t *size = NULL;
    int64_t columns = 0;
    int64_t rows = 0;

    if (field_object(body, fields.object, &size, error) < 0)
        return -1;
    if (!size)
        return 0;
    if (field_require(body, fields.columns, error) < 0 ||
        field_require(body, fields.rows, error) < 0 ||
        field_integer(body, fields.columns, 1, TERMINAL_SIDE_MAX, &columns, error) < 0 ||
        field_integer(body, fields.rows, 1, TERMINAL_SIDE_MAX, &rows, error) < 0)
        return -1;
    command->columns = (uint32_t)columns;
    command->rows = (uint32_t)rows;
    return 0;
}

static int read_common(json_t *body, struct command *command, struct error *error)
{
    int64_t timeout_ms = 0;

    if (read_arguments(body, &command->arguments, error) < 0 ||
        read_cwd(body, &command->cwd, error) < 0 ||
        field_env(body, "env", ENV_NAMES_SHELL, &command->env, error) < 0 ||
        field_text(body, "user", 1, USER_NAME_MAX, &command->user, error) < 0 ||
        field_duration(body, "timeout", &timeout_ms, error) < 0)
        return -1;
    command->timeout_ns = (uint64_t)(LESSER(timeout_ms, TIMEOUT_MAX_MS) * NS_PER_MS);
    return 0;
}

int command_read(json_t *body, struct command *command, struct error *error)
{
    *command = (struct command){0};
    if (read_common(body, command, error) < 0 ||
        field_boolean(body, "stdin", &command->open_stdin, error) < 0)
        return -1;
    return read_size(body, (struct size_fields){"pty", "pty.cols", "pty.rows"}, command, error);
}

int command_read_terminal(json_t *body, struct command *command, struct error *error)
{
    *command = (struct command){.columns = TERMINAL_DEFAULT_COLUMNS, .rows = TERMINAL_DEFAULT_ROWS};
    if (!field_get(body, "command"))
        json_object_set_new(body, "command",
                            json_pack("[sss]", "/bin/sh", "-c", "exec \"${SHELL:-/bin/sh}\" -l"));
    if (read_common(body, command, error) < 0)
        return -1;
    return read_size(body, (struct size_fields){"size", "size.cols", "size.rows"}, command, error);
}
