#include "gateway/h1_websocket.h"

#include "base/text.h"

bool websocket_is_asked_for(const struct http_head *request)
{
    return text_equal(request->method, "GET") && request->minor_version > 0 &&
           !request->is_chunked && request->content_length == 0 &&
           http_head_lists(request, "Connection", "upgrade") &&
           http_head_lists(request, "Upgrade", "websocket") &&
           http_head_count(request, "Sec-WebSocket-Key") == 1;
}

bool websocket_is_accepted(const struct http_head *request, const struct http_head *response)
{
    const char *answer = http_head_field(response, "Sec-WebSocket-Accept");
    AUTO_BUFFER struct buffer expected = {0};

    if (!answer || !websocket_is_asked_for(request) ||
        !http_head_lists(response, "Upgrade", "websocket"))
        return false;
    websocket_answer_key(&expected, http_head_field(request, "Sec-WebSocket-Key"));
    return text_equal(answer, buffer_text(&expected));
}

static void pass_control(struct websocket_filter *filter, struct response *response,
                         struct span payload, struct buffer *output)
{
    AUTO_BUFFER struct buffer copy = {0};

    buffer_append_span(&copy, payload);
    response_scrub(response, (char *)buffer_text(&copy), copy.length);
    websocket_encode(output, WEBSOCKET_SERVER, filter->frame.opcode, buffer_span(&copy));
}

static bool pass_data(struct websocket_filter *filter, struct response *response,
                      struct span payload, struct buffer *output)
{
    bool ends_message = filter->frame.is_final && filter->frame.length == 0;
    AUTO_BUFFER struct buffer scrubbed = {0};

    if (!filter->is_in_message)
        filter->next_opcode = filter->frame.opcode;
    filter->is_in_message = !ends_message;
    if (!response_filter(response, payload, &scrubbed) ||
        (ends_message && !response_finish(response, &scrubbed)))
        return false;
    if (scrubbed.length > 0 || ends_message) {
        websocket_encode_fragment(output, WEBSOCKET_SERVER, filter->next_opcode, ends_message,
                                  buffer_span(&scrubbed));
        filter->next_opcode = WEBSOCKET_CONTINUATION;
    }
    return true;
}

bool websocket_filter(struct websocket_filter *filter, struct response *response,
                      struct span *input, struct buffer *output)
{
    struct websocket_frame *frame = &filter->frame;

    while (input->length > 0) {
        struct http_fault fault;
        struct span payload;

        if (!filter->is_in_frame) {
            enum http_parse result =
                websocket_take_server_head(input, filter->is_in_message, frame, &fault);
            if (result != HTTP_PARSE_DONE)
                return result == HTTP_PARSE_MORE;
            filter->is_in_frame = true;
        }
        if (!span_take(input,
                       frame->is_control ? frame->length : LESSER(frame->length, input->length),
                       &payload))
            break;
        frame->length -= payload.length;
        filter->is_in_frame = frame->length > 0;
        if (frame->is_control)
            pass_control(filter, response, payload, output);
        else if (!pass_data(filter, response, payload, output))
            return false;
    }
    return true;
}
