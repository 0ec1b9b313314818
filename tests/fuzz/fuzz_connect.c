/* Connect's envelopes and header fields, the requests of process.Process, and a guest's strings. */
#include "api/common/body.h"
#include "api/common/process_strings.h"
#include "api/e2b/connect_frame.h"
#include "api/e2b/process_fields.h"
#include "base/memory.h"

#define STREAMED_MESSAGE_MAX KIB(1)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_envelope(struct span body)
{
    AUTO_BUFFER struct buffer again = {0};
    struct span message;
    struct error error;

    if (connect_frame_decode_request(body, &message, &error) < 0)
        return;
    connect_frame_encode(&again, CONNECT_MESSAGE, message);
    CHECK(span_equal(buffer_span(&again), body));
}

static void try_header_fields(struct span input)
{
    AUTO_FREE char *value = xstrndup((const char *)input.data, input.length);
    struct error error;
    int64_t ms;

    /* A timeout goes on to the agent in nanoseconds. */
    if (connect_parse_timeout(value, &ms, &error) == 0)
        CHECK(ms >= 0 && ms < INT64_MAX / 1000000);
    if (connect_parse_keepalive(value, &ms, &error) == 0)
        CHECK(ms >= 1000);
}

/* Whatever a client may ask for, the keeper must be able to read. */
static void check_deliverable(const struct message *request)
{
    AUTO_BUFFER struct buffer encoded = {0};
    struct message decoded;

    message_encode(request, &encoded);
    CHECK(message_decode(buffer_span(&encoded), &decoded));
}

static void check_command(const struct command *command, const char *tag)
{
    size_t count = json_array_size(command->arguments);
    json_t *argument;
    size_t index;

    CHECK(count > 0 && count <= COMMAND_ARGUMENTS_MAX);
    json_array_foreach (command->arguments, index, argument)
        CHECK(strlen(json_string_value(argument)) == json_string_length(argument));
    CHECK(!command->columns == !command->rows);
    check_deliverable(&(struct message){MESSAGE_SPAWN, .spawn = {.cwd = command->cwd, .tag = tag}});
}

static void try_requests(struct span text)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_JSON json_t *body = NULL;
    struct message request;
    struct command command;
    struct error error;
    const char *tag;

    if (body_parse(text, &body, &error) < 0)
        return;
    if (process_read_update(body, &request, &error) == 0)
        check_deliverable(&request);
    if (process_read_signal(body, &request, &error) == 0)
        check_deliverable(&request);
    if (process_read_input(body, &request, &bytes, &error) == 0)
        check_deliverable(&request);
    if (process_read_start(body, &command, &tag, &error) == 0)
        check_command(&command, tag);
}

/* A message that lacks its last byte must be waited for, not refused. */
static void try_input_stream(struct span body)
{
    struct streamed_input input = {0};
    struct message search = {MESSAGE_GET_PROCESS};
    struct span text;
    struct error error;
    int result = 0;

    for (struct span before = body; result >= 0; before = body) {
        AUTO_JSON json_t *message = NULL;

        if (connect_frame_take(&body, STREAMED_MESSAGE_MAX, &text, &error) <= 0 ||
            body_parse(text, &message, &error) < 0)
            break;
        before.length -= body.length + 1;
        CHECK(connect_frame_take(&before, STREAMED_MESSAGE_MAX, &text, &error) == 0);
        result = process_read_streamed(message, &input, &search.target, &error);
        if (result > 0)
            check_deliverable(&search);
        CHECK(input.has_started || input.bytes.length == 0);
    }
    buffer_release(&input.bytes);
}

static void try_strings(struct span input)
{
    uint8_t count;

    if (!span_take_u8(&input, &count))
        return;

    struct message reply = {MESSAGE_PROCESS,
                            .process = {.argument_count = count, .strings = input}};
    AUTO_JSON json_t *both =
        json_pack("[oo]", process_arguments(&reply), process_variables(&reply));
    AUTO_FREE char *text = json_dumps(both, 0);
    CHECK(text && json_array_size(json_array_get(both, 0)) <= count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_envelope(span_of(data, size));
    try_header_fields(span_of(data, size));
    try_requests(span_of(data, size));
    try_input_stream(span_of(data, size));
    try_strings(span_of(data, size));
    return 0;
}
