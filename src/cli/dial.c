#include "cli/dial.h"

#include <poll.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/head.h"

#define MESSAGE_MAX MIB(4)
#define RECEIVE_SIZE KIB(64)
#define NONCE_SIZE 16
#define HANDSHAKE_MS 30000

void dial_flush(struct dial *dial)
{
    while (dial->output.length > 0) {
        struct span bytes = buffer_span(&dial->output);
        size_t sent = 0;
        CURLcode result = curl_easy_send(dial->curl, bytes.data, bytes.length, &sent);

        if (result == CURLE_AGAIN)
            return;
        /* A broken socket is left for reading to find: the exit status may still be in it. */
        buffer_consume(&dial->output, result == CURLE_OK ? sent : bytes.length);
    }
}

static void send_frame(struct dial *dial, enum websocket_opcode opcode, struct span payload)
{
    websocket_encode(&dial->output, WEBSOCKET_CLIENT, opcode, payload);
    dial_flush(dial);
}

void dial_send(struct dial *dial, json_t *frame)
{
    AUTO_FREE char *text = json_dumps(frame, JSON_COMPACT);

    CHECK(text);
    json_decref(frame);
    send_frame(dial, WEBSOCKET_TEXT, span_of_text(text));
}

void dial_send_bytes(struct dial *dial, struct span bytes)
{
    send_frame(dial, WEBSOCKET_BINARY, bytes);
}

void dial_send_heartbeat(struct dial *dial)
{
    if (dial->output.length == 0)
        send_frame(dial, WEBSOCKET_PONG, span_of("", 0));
}

/* Like dial_receive, for bytes. */
static int receive_bytes(struct dial *dial, struct error *error)
{
    uint8_t *room = buffer_reserve(&dial->input, RECEIVE_SIZE);
    size_t count = 0;

    if (curl_easy_recv(dial->curl, room, RECEIVE_SIZE, &count) == CURLE_AGAIN)
        return 0;
    buffer_commit(&dial->input, count);
    return count > 0 ? 1 : FAIL(error, ERROR_UNAVAILABLE, "the connection to the server was lost");
}

int dial_next(struct dial *dial, struct websocket_message *message, struct error *error)
{
    for (;;) {
        struct span input = buffer_span(&dial->input);
        struct http_fault fault;
        enum http_parse result = websocket_decode(&dial->decoder, &input, message, &fault);

        buffer_consume(&dial->input, dial->input.length - input.length);
        if (result == HTTP_PARSE_FAILED)
            return FAIL(error, ERROR_INTERNAL, "the server broke the protocol: %s", fault.message);
        if (result == HTTP_PARSE_MORE) {
            int received = receive_bytes(dial, error);

            if (received <= 0)
                return received;
        } else if (message->opcode == WEBSOCKET_CLOSE) {
            return FAIL(error, ERROR_UNAVAILABLE, "the server closed the connection");
        } else if (message->opcode == WEBSOCKET_PING && dial->output.length < MESSAGE_MAX) {
            send_frame(dial, WEBSOCKET_PONG, message->payload);
        } else if (message->opcode == WEBSOCKET_TEXT || message->opcode == WEBSOCKET_BINARY) {
            return 1;
        }
    }
}

int dial_receive(struct dial *dial, json_t **frame, struct error *error)
{
    struct websocket_message message;
    int result = dial_next(dial, &message, error);

    if (result <= 0)
        return result;
    *frame = json_loadb((const char *)message.payload.data, message.payload.length, 0, NULL);
    return *frame ? 1 : FAIL(error, ERROR_INTERNAL, "the server sent a frame without JSON");
}

static int connect_socket(struct dial *dial, const struct client *client, struct error *error)
{
    curl_socket_t fd = CURL_SOCKET_BAD;

    dial->curl = curl_easy_init();
    CHECK(dial->curl);
    client_configure(client, dial->curl, "/", dial->problem);
    curl_easy_setopt(dial->curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(dial->curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    if (curl_easy_perform(dial->curl) != CURLE_OK ||
        curl_easy_getinfo(dial->curl, CURLINFO_ACTIVESOCKET, &fd) != CURLE_OK)
        return FAIL(error, ERROR_UNAVAILABLE, "cannot reach %s: %s", client->url, dial->problem);
    dial->fd = fd;
    return 0;
}

/* Returns the size of the reply's head, which is then at the front of `input`. */
static long await_head(struct dial *dial, struct error *error)
{
    int64_t deadline = clock_monotonic_ms() + HANDSHAKE_MS;

    while (dial->input.length < HTTP_HEAD_MAX) {
        struct span input = buffer_span(&dial->input);
        const uint8_t *end = memmem(input.data, input.length, "\r\n\r\n", 4);

        if (end)
            return end + 4 - input.data;
        dial_flush(dial);
        int received = receive_bytes(dial, error);
        if (received < 0)
            return -1;
        struct pollfd watched = {dial->fd, POLLIN | (dial->output.length > 0 ? POLLOUT : 0)};
        int64_t left = deadline - clock_monotonic_ms();
        if (left <= 0 || (received == 0 && poll(&watched, 1, (int)left) == 0))
            break;
    }
    return FAIL(error, ERROR_UNAVAILABLE, "the server did not answer the request to attach");
}

static bool has_answer(struct span head, const char *key)
{
    AUTO_BUFFER struct buffer expected = {0};
    struct span line;
    struct span name;
    struct span value;

    websocket_answer_key(&expected, key);
    while (span_take_until(&head, '\r', &line) && span_take(&head, 1, &value)) {
        if (http_field_split(line, &name, &value) && span_equal(value, buffer_span(&expected)))
            return true;
    }
    return false;
}

static int check_reply(struct dial *dial, size_t head_size, const char *key, struct error *error)
{
    struct span rest = buffer_span(&dial->input);
    struct span head;
    struct span word;
    uint64_t status = 0;

    CHECK(span_take(&rest, head_size, &head));
    if (span_take_until(&head, ' ', &word) && span_take(&head, 3, &word) &&
        text_parse_number(word, 999, &status) && status == 101 && has_answer(head, key)) {
        buffer_consume(&dial->input, head_size);
        return 0;
    }
    AUTO_JSON json_t *reply = json_loadb((const char *)rest.data, rest.length, 0, NULL);
    reply_to_error(reply, (long)status, error);
    return FAIL_WRAP(error, "cannot open a WebSocket");
}

int dial_open(struct dial *dial, const struct client *client, const struct dial_target *target,
              struct error *error)
{
    const char *token = reply_text(target->attach, "token");
    AUTO_BUFFER struct buffer key = {0};
    uint8_t nonce[NONCE_SIZE];

    if (!http_is_token(span_of_text(target->session_id)) || !http_is_token(span_of_text(token)))
        return FAIL(error, ERROR_INTERNAL, "the server did not say how to attach");
    dial->decoder = (struct websocket_decoder){WEBSOCKET_SERVER, MESSAGE_MAX};
    if (connect_socket(dial, client, error) < 0)
        return -1;
    random_fill(nonce, sizeof(nonce));
    base64_encode(&key, span_of(nonce, sizeof(nonce)));
    buffer_printf(&dial->output,
                  "GET %s/v1/sessions/%s/attach%s HTTP/1.1\r\nHost: %s\r\n"
                  "Upgrade: websocket\r\nConnection: Upgrade\r\n"
                  "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n"
                  "Authorization: Bearer %s\r\nLast-Event-ID: %" JSON_INTEGER_FORMAT "\r\n\r\n",
                  client->prefix, target->session_id,
                  target->stays_half_open ? "?half_open=true" : "", client->authority,
                  buffer_text(&key), token, target->last_event_id);

    long head_size = await_head(dial, error);
    return head_size < 0 ? -1 : check_reply(dial, (size_t)head_size, buffer_text(&key), error);
}

void dial_close(struct dial *dial)
{
    curl_easy_cleanup(dial->curl);
    buffer_release(&dial->input);
    buffer_release(&dial->output);
    websocket_decoder_release(&dial->decoder);
    *dial = (struct dial){0};
}
