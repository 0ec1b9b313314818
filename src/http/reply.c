#include "http/connection.h"

#include <inttypes.h>
#include <time.h>

#include "base/text.h"

/* To keep the connection, up to this much of a body that nobody read is skipped. */
#define SKIPPED_BODY_MAX KIB(64)

void http_reply_field(struct http_exchange *exchange, const char *name, const char *value)
{
    CHECK(http_is_token(span_of_text(name)));
    if (exchange->reply != REPLY_NONE)
        return;
    buffer_printf(&exchange->reply_fields, "%s: ", name);
    for (; *value; value++)
        buffer_append(&exchange->reply_fields, http_is_field_value(span_of(value, 1)) ? value : " ",
                      1);
    buffer_printf(&exchange->reply_fields, "\r\n");
}

void reply_write_head(struct http_exchange *exchange, int status)
{
    struct buffer *output = &exchange->connection->output;
    time_t now = time(NULL);
    struct tm parts;
    char date[sizeof("Mon, 02 Jan 2006 15:04:05 GMT")];

    CHECK(strftime(date, sizeof(date), "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &parts)) > 0);
    buffer_printf(output, "HTTP/1.1 %d %s\r\nDate: %s\r\n", status, http_status_phrase(status),
                  date);
    buffer_append_span(output, buffer_span(&exchange->reply_fields));
    buffer_printf(output, "\r\n");
    exchange->reply = REPLY_STREAMING;
    exchange->status = status;
}

int http_reply_status(const struct http_exchange *exchange)
{
    return exchange->status;
}

bool reply_flush(struct http_exchange *exchange)
{
    struct connection *connection = exchange->connection;

    connection_flush(connection);
    if (connection->output.length > HTTP_BACKLOG_MAX || connection->transport.has_failed)
        exchange->awaits_drain = true;
    return !exchange->awaits_drain;
}

static bool can_find_next_request(const struct http_exchange *exchange)
{
    const struct http_body *body = &exchange->body;

    return body->state == HTTP_BODY_ENDED ||
           (body->state == HTTP_BODY_PLAIN && body->remaining <= SKIPPED_BODY_MAX &&
            !exchange->owes_continue);
}

static bool is_chunking(const struct http_exchange *exchange)
{
    return exchange->reply_remaining == HTTP_LENGTH_UNKNOWN && exchange->head.minor_version > 0 &&
           !exchange->is_tunnel;
}

static void start(struct http_exchange *exchange, int status, const char *content_type,
                  int64_t length)
{
    bool can_have_content = status != 204 && status != 304;

    exchange->reply_remaining = length;
    exchange->omits_content = !can_have_content || text_equal(exchange->head.method, "HEAD");
    exchange->keeps_alive = exchange->keeps_alive && can_find_next_request(exchange);
    if (content_type)
        http_reply_field(exchange, "Content-Type", content_type);
    if (can_have_content && length != HTTP_LENGTH_UNKNOWN)
        buffer_printf(&exchange->reply_fields, "Content-Length: %" PRId64 "\r\n", length);
    if (can_have_content && is_chunking(exchange))
        http_reply_field(exchange, "Transfer-Encoding", "chunked");
    if (!exchange->keeps_alive)
        http_reply_field(exchange, "Connection", "close");
    reply_write_head(exchange, status);
}

void http_reply(struct http_exchange *exchange, int status, const char *content_type,
                struct span content)
{
    if (exchange->reply != REPLY_NONE)
        return;
    start(exchange, status, content_type, (int64_t)content.length);
    if (!exchange->omits_content)
        buffer_append_span(&exchange->connection->output, content);
    exchange->reply = REPLY_FINISHED;
    connection_flush(exchange->connection);
    if (exchange->connection->is_blocked)
        server_shed_unsent(exchange->connection->server);
}

void http_stream_start(struct http_exchange *exchange, int status, const char *content_type,
                       int64_t length)
{
    if (exchange->reply != REPLY_NONE)
        return;
    start(exchange, status, content_type, length);
    if (exchange->omits_content)
        exchange->reply = REPLY_FINISHED;
    connection_flush(exchange->connection);
}

void http_stream_be_patient(struct http_exchange *exchange)
{
    exchange->connection->is_patient = true;
}

bool http_stream_write(struct http_exchange *exchange, struct span content)
{
    struct buffer *output = &exchange->connection->output;

    if (exchange->reply != REPLY_STREAMING)
        return false;
    if (exchange->reply_remaining != HTTP_LENGTH_UNKNOWN) {
        if (content.length > (uint64_t)exchange->reply_remaining) {
            http_abort(exchange);
            return false;
        }
        exchange->reply_remaining -= (int64_t)content.length;
    }
    if (is_chunking(exchange) && content.length > 0)
        http_chunk_encode(output, content);
    else
        buffer_append_span(output, content);
    return reply_flush(exchange);
}

void http_stream_end(struct http_exchange *exchange)
{
    if (exchange->reply != REPLY_STREAMING || exchange->reply_remaining > 0) {
        http_abort(exchange);
        return;
    }
    if (is_chunking(exchange))
        http_chunk_encode(&exchange->connection->output, span_of("", 0));
    exchange->reply = REPLY_FINISHED;
    connection_flush(exchange->connection);
}

void http_abort(struct http_exchange *exchange)
{
    if (exchange->reply == REPLY_FINISHED)
        return;
    exchange->reply = REPLY_FINISHED;
    exchange->keeps_alive = false;
    /* Where the end of the connection is the end of the content, only a reset tells them apart. */
    if (exchange->head.minor_version == 0)
        transport_break(&exchange->connection->transport);
    connection_request_turn(exchange->connection);
}
