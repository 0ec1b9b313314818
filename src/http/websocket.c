#include "http/websocket.h"

#include "base/crypto.h"
#include "base/text.h"
#include "http/connection.h"

#define KEY_SIZE 16

static bool is_requested(const struct http_exchange *exchange)
{
    return http_head_lists(&exchange->head, "Upgrade", "websocket") &&
           http_head_lists(&exchange->head, "Connection", "upgrade");
}

static int check_request(struct http_exchange *exchange, const char *key, struct error *error)
{
    const struct http_head *head = &exchange->head;
    AUTO_BUFFER struct buffer nonce = {0};

    if (!is_requested(exchange) || !text_equal(head->method, "GET") || head->minor_version == 0 ||
        head->is_chunked || head->content_length > 0 || exchange->reply != REPLY_NONE)
        return FAIL(error, ERROR_INVALID, "this must be a GET that upgrades to a WebSocket");
    if (!http_head_lists(head, "Sec-WebSocket-Version", "13")) {
        http_reply_field(exchange, "Sec-WebSocket-Version", "13");
        return FAIL(error, ERROR_INVALID, "Sec-WebSocket-Version must be 13");
    }
    if (!key || !base64_decode(&nonce, span_of_text(key)) || nonce.length != KEY_SIZE)
        return FAIL(error, ERROR_INVALID, "Sec-WebSocket-Key must be 16 bytes in base64");
    return 0;
}

static void send_ping(struct http_exchange *exchange)
{
    websocket_send(exchange, WEBSOCKET_PING, span_of("", 0));
}

int websocket_accept(struct http_exchange *exchange, const struct websocket_options *options,
                     struct error *error)
{
    const char *key = http_head_field(&exchange->head, "Sec-WebSocket-Key");
    AUTO_BUFFER struct buffer answer = {0};

    if (check_request(exchange, key, error) < 0)
        return -1;
    websocket_answer_key(&answer, key);
    http_reply_field(exchange, "Upgrade", "websocket");
    http_reply_field(exchange, "Connection", "Upgrade");
    http_reply_field(exchange, "Sec-WebSocket-Accept", buffer_text(&answer));
    if (options->protocol)
        http_reply_field(exchange, "Sec-WebSocket-Protocol", options->protocol);
    reply_write_head(exchange, 101);

    exchange->connection->is_upgraded = true;
    exchange->connection->is_patient = true;
    exchange->keeps_alive = false;
    exchange->is_reading = true;
    exchange->on_message = options->on_message;
    exchange->decoder = (struct websocket_decoder){WEBSOCKET_CLIENT, options->message_max};
    exchange->on_quiet = send_ping;
    exchange->quiet_ms = WEBSOCKET_PING_MS;
    connection_flush(exchange->connection);
    return 0;
}

static bool is_open(const struct http_exchange *exchange)
{
    return exchange->connection->is_upgraded && exchange->reply == REPLY_STREAMING;
}

bool websocket_send(struct http_exchange *exchange, enum websocket_opcode opcode,
                    struct span payload)
{
    if (!is_open(exchange))
        return false;
    websocket_encode(&exchange->connection->output, WEBSOCKET_SERVER, opcode, payload);
    return reply_flush(exchange);
}

void websocket_close(struct http_exchange *exchange, enum websocket_status status,
                     const char *reason)
{
    if (!is_open(exchange))
        return;
    websocket_encode_close(&exchange->connection->output, WEBSOCKET_SERVER, status, reason);
    exchange->reply = REPLY_FINISHED;
    connection_flush(exchange->connection);
}

bool websocket_client_has_closed(const struct http_exchange *exchange)
{
    return exchange->client_has_closed;
}

static void dispatch(struct http_exchange *exchange, const struct websocket_message *message)
{
    switch (message->opcode) {
    case WEBSOCKET_PING:
        /* A client that pings without reading must not fill our memory with pongs. */
        if (!exchange->awaits_drain)
            websocket_send(exchange, WEBSOCKET_PONG, message->payload);
        break;
    case WEBSOCKET_PONG:
        break;
    case WEBSOCKET_CLOSE:
        websocket_send(exchange, WEBSOCKET_CLOSE, message->payload);
        exchange->client_has_closed = true;
        exchange->reply = REPLY_FINISHED;
        break;
    default:
        exchange->on_message(exchange->context, message->opcode, message->payload);
    }
}

void websocket_read_messages(struct http_exchange *exchange)
{
    struct connection *connection = exchange->connection;

    while (is_open(exchange) && exchange->is_reading && !connection->is_starved) {
        struct span input = buffer_span(&connection->input);
        struct websocket_message message;
        struct http_fault fault;
        enum http_parse result = websocket_decode(&exchange->decoder, &input, &message, &fault);

        connection_consume_up_to(connection, input);
        if (result == HTTP_PARSE_DONE)
            dispatch(exchange, &message);
        else if (result == HTTP_PARSE_FAILED)
            websocket_close(exchange, fault.status, fault.message);
        else
            connection->is_starved = true;
    }
}
