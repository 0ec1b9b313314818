/* What clients say about commands: request bodies, and frames on a session's WebSocket. */
#include "api/common/body.h"
#include "api/native/client_frame.h"
#include "api/native/command_fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_side(int64_t length)
{
    return length >= 1 && length <= TERMINAL_SIDE_MAX;
}

static void try_frame(struct span text)
{
    AUTO_CLIENT_FRAME struct client_frame frame = {0};
    struct error error;

    if (client_frame_parse(&frame, text, &error) < 0)
        return;
    CHECK(frame.type != CLIENT_FRAME_UNKNOWN && frame.seq >= 0);
    CHECK((frame.type == CLIENT_FRAME_ATTACH) == (frame.token != NULL));
    CHECK(frame.type == CLIENT_FRAME_INPUT || frame.data.length == 0);
    if (frame.type == CLIENT_FRAME_SIGNAL)
        CHECK(frame.signal >= 1 && frame.signal <= SIGNAL_NUMBER_MAX);
    if (frame.type == CLIENT_FRAME_RESIZE)
        CHECK(is_side(frame.columns) && is_side(frame.rows));
}

/* A NUL in an argument would become two arguments on the way to the guest. */
static void check_command(const struct command *command)
{
    json_t *argument;
    size_t index;

    CHECK(json_array_size(command->arguments) > 0);
    json_array_foreach (command->arguments, index, argument)
        CHECK(strlen(json_string_value(argument)) == json_string_length(argument));
    CHECK(!command->user || command->user[0]); /* to the agent, "" is root */
    CHECK(command->columns ? is_side(command->columns) && is_side(command->rows) : !command->rows);
    CHECK(command->timeout_ns <= INT64_MAX);
}

static void try_command(struct span text)
{
    AUTO_JSON json_t *body = NULL;
    struct command command;
    struct error error;

    if (body_parse(text, &body, &error) < 0)
        return;
    if (command_read(body, &command, &error) == 0)
        check_command(&command);
    if (command_read_terminal(body, &command, &error) == 0)
        check_command(&command);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_frame(span_of(data, size));
    try_command(span_of(data, size));
    return 0;
}
