#include "api/e2b/process_fields.h"

#include <signal.h>

#include "api/common/process_strings.h"
#include "api/e2b/file_fields.h"
#include "base/text.h"

/* For a client without a terminal of its own, which sends a size of 0. */
#define DEFAULT_COLUMNS 80
#define DEFAULT_ROWS 24

static int read_arguments(json_t *request, json_t **arguments, struct error *error)
{
    const char *program;
    json_t *argument;
    size_t index;

    if (field_require(request, "process.cmd", error) < 0 ||
        field_text(request, "process.cmd", 1, GUEST_PATH_MAX - 1, &program, error) < 0 ||
        field_array(request, "process.args", 0, COMMAND_ARGUMENTS_MAX - 1, arguments, error) < 0)
        return -1;
    json_array_foreach (*arguments, index, argument) {
        if (!json_is_string(argument))
            return FAIL_FIELD(error, ERROR_MISFIT, "process.args", "must hold only strings");
    }
    if (!*arguments) {
        *arguments = json_array();
        json_object_set_new(field_get(request, "process"), "args", *arguments);
    }
    json_array_insert(*arguments, 0, field_get(request, "process.cmd"));
    return 0;
}

/* Whole prompts travel in these, so only the agent's limit on all strings together applies. */
static int read_variables(json_t *request, json_t **variables, struct error *error)
{
    const char *name;
    json_t *value;

    if (field_object(request, "process.envs", variables, error) < 0)
        return -1;
    if (json_object_size(*variables) > COMMAND_VARIABLES_MAX)
        return FAIL_FIELD(error, ERROR_INVALID, "process.envs", "has more than %d entries",
                          COMMAND_VARIABLES_MAX);
    json_object_foreach (*variables, name, value) {
        if (!json_is_string(value))
            return FAIL_FIELD(error, ERROR_MISFIT, "process.envs", "must have a string for \"%s\"",
                              name);
        if (!*name || strchr(name, '='))
            return FAIL_FIELD(error, ERROR_INVALID, "process.envs",
                              "names must not be empty or contain '='");
    }
    return 0;
}

static int read_size(json_t *request, uint32_t *columns, uint32_t *rows, struct error *error)
{
    int64_t width = 0;
    int64_t height = 0;

    if (field_integer(request, "pty.size.cols", 0, UINT16_MAX, &width, error) < 0 ||
        field_integer(request, "pty.size.rows", 0, UINT16_MAX, &height, error) < 0)
        return -1;
    *columns = width ? (uint32_t)width : DEFAULT_COLUMNS;
    *rows = height ? (uint32_t)height : DEFAULT_ROWS;
    return 0;
}

int process_read_start(json_t *request, struct command *command, const char **tag,
                       struct error *error)
{
    *command = (struct command){.cwd = "", .open_stdin = true};
    *tag = "";
    if (read_arguments(request, &command->arguments, error) < 0 ||
        read_variables(request, &command->env, error) < 0 ||
        field_text(request, "process.cwd", 0, GUEST_PATH_MAX - 1, &command->cwd, error) < 0 ||
        field_boolean(request, "stdin", &command->open_stdin, error) < 0 ||
        field_text(request, "tag", 0, PROCESS_TAG_MAX, tag, error) < 0)
        return -1;
    if (*command->cwd && e2b_path_parse(command->cwd, &command->cwd, error) < 0)
        return -1;
    if (!field_get(request, "pty"))
        return 0;
    return read_size(request, &command->columns, &command->rows, error);
}

static int require_one(json_t *request, const char *first, const char *second, struct error *error)
{
    if (!field_get(request, first) == !field_get(request, second))
        return FAIL(error, ERROR_INVALID, "give exactly one of `%s` and `%s`", first, second);
    return 0;
}

int process_read_selector(json_t *request, struct process_selector *process, struct error *error)
{
    int64_t pid = 0;

    *process = (struct process_selector){0};
    if (require_one(request, "process.pid", "process.tag", error) < 0 ||
        field_integer(request, "process.pid", 0, UINT32_MAX, &pid, error) < 0 ||
        field_text(request, "process.tag", 1, PROCESS_TAG_MAX, &process->tag, error) < 0)
        return -1;
    process->pid = (uint32_t)pid;
    return 0;
}

int process_read_update(json_t *request, struct message *resize, struct error *error)
{
    *resize = (struct message){.type = MESSAGE_RESIZE};
    if (process_read_selector(request, &resize->resize.process, error) < 0 ||
        field_require(request, "pty.size", error) < 0)
        return -1;
    return read_size(request, &resize->resize.columns, &resize->resize.rows, error);
}

/* An enum comes by its name or by its number. */
static bool is_signal(const json_t *value, const char *name, int number)
{
    return json_is_string(value) ? text_equal(json_string_value(value), name)
                                 : json_integer_value(value) == number;
}

int process_read_signal(json_t *request, struct message *signal, struct error *error)
{
    const json_t *value = field_get(request, "signal");
    bool kills = is_signal(value, "SIGNAL_SIGKILL", SIGKILL);

    if (!kills && !is_signal(value, "SIGNAL_SIGTERM", SIGTERM))
        return FAIL_FIELD(error, ERROR_INVALID, "signal",
                          "must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    /* Clients expect the very next call to find a killed process gone. */
    *signal = (struct message){
        MESSAGE_SIGNAL,
        .signal = {.number = kills ? SIGKILL : SIGTERM, .whole_tree = kills, .awaits_exit = kills},
    };
    return process_read_selector(request, &signal->signal.process, error);
}

static int read_bytes(json_t *request, bool *is_for_terminal, struct buffer *bytes,
                      struct error *error)
{
    *is_for_terminal = field_get(request, "input.pty");
    if (require_one(request, "input.stdin", "input.pty", error) < 0)
        return -1;
    return field_base64(request, *is_for_terminal ? "input.pty" : "input.stdin", SIZE_MAX, bytes,
                        error);
}

int process_read_input(json_t *request, struct message *input, struct buffer *bytes,
                       struct error *error)
{
    *input = (struct message){.type = MESSAGE_INPUT};
    if (process_read_selector(request, &input->input.process, error) < 0)
        return -1;
    return read_bytes(request, &input->input.is_for_terminal, bytes, error);
}

int process_read_streamed(json_t *message, struct streamed_input *input,
                          struct process_selector *process, struct error *error)
{
    bool was_for_terminal = input->is_for_terminal;
    json_t *start = NULL;
    json_t *data = NULL;

    if (field_object(message, "start", &start, error) < 0 ||
        field_object(message, "data", &data, error) < 0)
        return -1;
    if (!start && !data && field_get(message, "keepalive"))
        return 0;
    if (require_one(message, "start", "data", error) < 0)
        return -1;
    if (input->has_started == (start != NULL))
        return FAIL(error, ERROR_INVALID, "a stream must have one `start`, before any `data`");
    if (start) {
        input->has_started = true;
        return process_read_selector(start, process, error) < 0 ? -1 : 1;
    }

    if (read_bytes(data, &input->is_for_terminal, &input->bytes, error) < 0)
        return -1;
    if (input->has_had_data && input->is_for_terminal != was_for_terminal)
        return FAIL(error, ERROR_INVALID, "a stream cannot mix `input.stdin` and `input.pty`");
    input->has_had_data = true;
    return 0;
}
