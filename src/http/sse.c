#include "http/sse.h"

#include "http/connection.h"

static void send_comment(struct http_exchange *exchange)
{
    /* No on_drain is owed for this: it is sent only when nothing else waits. */
    http_stream_write(exchange, span_of_text(": keep-alive\n\n"));
}

void sse_start(struct http_exchange *exchange, int status)
{
    http_reply_field(exchange, "Cache-Control", "no-cache");
    /* Asks a reverse proxy to pass each event on at once. */
    http_reply_field(exchange, "X-Accel-Buffering", "no");
    http_stream_start(exchange, status, "text/event-stream", HTTP_LENGTH_UNKNOWN);
    http_stream_be_patient(exchange);
    exchange->on_quiet = send_comment;
    exchange->quiet_ms = SSE_KEEP_ALIVE_MS;
}

static void append_first_line(struct buffer *to, const char *field, const char *value)
{
    if (value)
        buffer_printf(to, "%s: %.*s\n", field, (int)strcspn(value, "\r\n"), value);
}

static void append_data_line(struct buffer *to, struct span line)
{
    buffer_append_span(to, span_of_text("data: "));
    buffer_append_span(to, line);
    buffer_append_u8(to, '\n');
}

/* Readers end a line at CR, LF or both. */
static void append_data(struct buffer *to, struct span data)
{
    for (bool has_more = true; has_more;) {
        struct span line = data;
        struct span part;

        has_more = span_take_until(&data, '\n', &line);
        if (has_more && line.length > 0 && line.data[line.length - 1] == '\r')
            line.length--;
        while (span_take_until(&line, '\r', &part))
            append_data_line(to, part);
        append_data_line(to, line);
    }
}

bool sse_send(struct http_exchange *exchange, const char *event, const char *id, struct span data)
{
    AUTO_BUFFER struct buffer text = {0};

    append_first_line(&text, "event", event);
    append_first_line(&text, "id", id);
    append_data(&text, data);
    buffer_append_u8(&text, '\n');
    return http_stream_write(exchange, buffer_span(&text));
}
