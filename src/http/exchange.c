#include "http/connection.h"

#include "base/memory.h"
#include "base/text.h"

static const struct http_watcher nobody = {0};

struct http_exchange *exchange_new(struct connection *connection)
{
    struct http_exchange *exchange = NEW(struct http_exchange);

    exchange->connection = connection;
    exchange->head.method = "";
    exchange->head.target = "";
    exchange->target.path = "";
    exchange->watcher = &nobody;
    return exchange;
}

void exchange_free(struct http_exchange *exchange)
{
    exchange->reply = REPLY_FINISHED;
    if (exchange->watcher->on_close)
        exchange->watcher->on_close(exchange->context);
    http_head_release(&exchange->head);
    http_target_release(&exchange->target);
    if (exchange->is_secret)
        buffer_wipe(&exchange->collected);
    buffer_release(&exchange->collected);
    buffer_release(&exchange->reply_fields);
    websocket_decoder_release(&exchange->decoder);
    free(exchange->owner);
    free(exchange);
}

void exchange_refuse(struct http_exchange *exchange, int status, const char *message)
{
    const struct http_server_options *options = &exchange->connection->server->options;

    if (exchange->reply == REPLY_NONE) {
        exchange->keeps_alive = false;
        buffer_clear(&exchange->reply_fields);
        if (status == 503)
            http_reply_field(exchange, "Retry-After", "1");
        if (options->on_refusal)
            options->on_refusal(exchange, status, message, options->context);
        http_reply(exchange, status, "text/plain; charset=utf-8", span_of_text(message));
    }
    http_abort(exchange);
}

static int read_target(struct http_exchange *exchange, struct error *error)
{
    const struct http_server_options *options = &exchange->connection->server->options;

    if (http_target_parse(&exchange->target, exchange->head.target, error) == 0)
        return 0;
    http_target_release(&exchange->target);
    if (http_target_parse_path(&exchange->target, exchange->head.target, error) < 0)
        return -1;
    return options->is_passed_on && options->is_passed_on(exchange) ? 0 : -1;
}

bool exchange_read_head(struct http_exchange *exchange)
{
    struct connection *connection = exchange->connection;
    const struct http_server_options *options = &connection->server->options;
    struct span input = buffer_span(&connection->input);
    struct http_fault fault;
    struct error error;
    enum http_parse result = http_head_parse(&exchange->head, &input, &fault);

    if (result == HTTP_PARSE_MORE)
        return false;
    connection_consume_up_to(connection, input);
    if (result == HTTP_PARSE_FAILED) {
        exchange_refuse(exchange, fault.status, fault.message);
    } else if (read_target(exchange, &error) < 0) {
        exchange_refuse(exchange, 400, error.message);
    } else if (connection->is_surplus) {
        exchange_refuse(exchange, 503, "the server has too many connections");
    } else {
        http_body_start(&exchange->body, &exchange->head);
        exchange->keeps_alive = exchange->head.keeps_alive;
        exchange->owes_continue =
            exchange->head.expects_continue && exchange->body.state != HTTP_BODY_ENDED;
        options->on_request(exchange, options->context);
    }
    return true;
}

static bool is_taking_body(const struct http_exchange *exchange)
{
    return exchange->is_reading && !exchange->has_read_all && exchange->reply != REPLY_FINISHED;
}

/* Counts what has been promised too, so that the client hears before it has sent it all. */
static bool refuse_if_too_large(struct http_exchange *exchange, size_t arriving)
{
    char message[64];

    if (!exchange->is_collecting ||
        arriving + exchange->body.remaining <= exchange->collect_limit - exchange->collected.length)
        return false;
    text_format(message, sizeof(message), "the body is larger than %zu bytes",
                exchange->collect_limit);
    exchange_refuse(exchange, 413, message);
    return true;
}

static void deliver(struct http_exchange *exchange, struct span content)
{
    exchange->received_since_progress += content.length;
    if (exchange->received_since_progress >= HTTP_PROGRESS_BYTES || exchange->silence_ms > 0) {
        exchange->received_since_progress = 0;
        exchange->connection->waiting_since = connection_now(exchange->connection);
    }
    if (exchange->is_collecting)
        buffer_append_span(&exchange->collected, content);
    else if (exchange->watcher->on_body)
        exchange->watcher->on_body(exchange->context, content);
    if (exchange->is_secret)
        explicit_bzero((uint8_t *)content.data, content.length);
}

static void read_piece(struct http_exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct span input = buffer_span(&connection->input);
    struct span content;
    struct http_fault fault;
    enum http_parse result = http_body_decode(&exchange->body, &input, &content, &fault);

    /* Consuming moves nothing, so `content` stays valid. */
    connection_consume_up_to(connection, input);
    if (result == HTTP_PARSE_FAILED) {
        exchange_refuse(exchange, fault.status, fault.message);
    } else if (refuse_if_too_large(exchange, content.length)) {
        return;
    } else if (content.length > 0) {
        deliver(exchange, content);
    } else if (result == HTTP_PARSE_MORE &&
               !(exchange->is_tunnel && connection->transport.has_ended)) {
        connection->is_starved = true;
    } else {
        exchange->has_read_all = true;
        if (exchange->watcher->on_body_end)
            exchange->watcher->on_body_end(exchange->context);
    }
}

void exchange_read_body(struct http_exchange *exchange)
{
    struct connection *connection = exchange->connection;

    while (is_taking_body(exchange) && !connection->is_starved)
        read_piece(exchange);
    if (connection->is_starved && exchange->owes_continue && exchange->reply == REPLY_NONE) {
        exchange->owes_continue = false;
        buffer_printf(&connection->output, "HTTP/1.1 100 Continue\r\n\r\n");
        connection_flush(connection);
    }
}

const struct http_head *http_request_head(const struct http_exchange *exchange)
{
    return &exchange->head;
}

const struct http_target *http_request_target(const struct http_exchange *exchange)
{
    return &exchange->target;
}

bool http_request_is_secure(const struct http_exchange *exchange)
{
    return exchange->connection->transport.tls != NULL;
}

const char *http_request_client(const struct http_exchange *exchange)
{
    return exchange->connection->transport.peer;
}

void http_watch(struct http_exchange *exchange, const struct http_watcher *watcher, void *context)
{
    exchange->watcher = watcher ? watcher : &nobody;
    exchange->context = context;
}

void http_body_resume(struct http_exchange *exchange)
{
    struct connection *connection = exchange->connection;

    if (exchange->is_reading || exchange->reply == REPLY_FINISHED)
        return;
    exchange->is_reading = true;
    /* The time for which it was held back is not the client's fault. */
    connection->waiting_since = connection_now(connection);
    connection_request_turn(connection);
}

void http_body_pause(struct http_exchange *exchange)
{
    exchange->is_reading = false;
}

void http_body_allow_silence(struct http_exchange *exchange, int64_t silence_ms)
{
    exchange->silence_ms = silence_ms;
}

void http_body_collect(struct http_exchange *exchange, size_t limit)
{
    CHECK(limit >= exchange->collected.length);
    exchange->is_collecting = true;
    exchange->collect_limit = limit;
    http_body_resume(exchange);
}

void http_body_keep_secret(struct http_exchange *exchange, size_t size)
{
    exchange->is_secret = true;
    /* Growing would leave a copy behind. */
    buffer_reserve(&exchange->collected, size);
}

struct span http_body_collected(const struct http_exchange *exchange)
{
    return buffer_span(&exchange->collected);
}
