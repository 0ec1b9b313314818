#include "api/native/client_frame.h"

#include "api/common/body.h"
#include "api/common/fields.h"
#include "api/native/command_fields.h"

static const char *const type_names[] = {
    [CLIENT_FRAME_ATTACH] = "attach",
    [CLIENT_FRAME_INPUT] = "input",
    [CLIENT_FRAME_CLOSE_STDIN] = "close_stdin",
    [CLIENT_FRAME_SIGNAL] = "signal",
    [CLIENT_FRAME_RESIZE] = "resize",
    [CLIENT_FRAME_HEARTBEAT] = "heartbeat",
    [CLIENT_FRAME_CLOSE] = "close",
    NULL,
};

static int required_number(json_t *json, const char *field, int64_t max, int64_t *value,
                           struct error *error)
{
    if (field_require(json, field, error) < 0)
        return -1;
    return field_integer(json, field, 1, max, value, error);
}

static int read_members(struct client_frame *frame, struct error *error)
{
    json_t *json = frame->json;

    switch (frame->type) {
    case CLIENT_FRAME_ATTACH:
        if (field_require(json, "token", error) < 0 ||
            field_text(json, "token", 0, CLIENT_FRAME_MAX, &frame->token, error) < 0)
            return -1;
        return field_integer(json, "last_event_id", 0, INT64_MAX, &frame->last_event_id, error);
    case CLIENT_FRAME_INPUT:
        if (field_require(json, "data_base64", error) < 0)
            return -1;
        return field_base64(json, "data_base64", CLIENT_FRAME_MAX, &frame->data, error);
    case CLIENT_FRAME_SIGNAL:
        return required_number(json, "signal", SIGNAL_NUMBER_MAX, &frame->signal, error);
    case CLIENT_FRAME_RESIZE:
        if (required_number(json, "cols", TERMINAL_SIDE_MAX, &frame->columns, error) < 0)
            return -1;
        return required_number(json, "rows", TERMINAL_SIDE_MAX, &frame->rows, error);
    default:
        return 0;
    }
}

int client_frame_parse(struct client_frame *frame, struct span text, struct error *error)
{
    int type = CLIENT_FRAME_UNKNOWN;

    *frame = (struct client_frame){CLIENT_FRAME_UNKNOWN, .last_event_id = -1};
    if (body_parse(text, &frame->json, error) < 0 ||
        field_require(frame->json, "type", error) < 0 ||
        field_choice(frame->json, "type", type_names, &type, error) < 0)
        return -1;
    frame->type = type;
    if (field_integer(frame->json, "seq", 0, INT64_MAX, &frame->seq, error) < 0)
        return -1;
    return read_members(frame, error);
}

void client_frame_release(struct client_frame *frame)
{
    buffer_release(&frame->data);
    json_decref(frame->json);
}
