#include "cli/tunnel.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/text.h"

#define READ_SIZE KIB(32)
#define MESSAGES_PER_TURN 16

static bool wants_local_input(const struct tunnel *tunnel)
{
    return !tunnel->local_has_ended && tunnel->dial.output.length == 0;
}

void tunnel_describe_wait(const struct tunnel *tunnel, struct pollfd watched[TUNNEL_POLLED_FDS])
{
    bool has_pending = tunnel->pending.length > 0;
    int local = (wants_local_input(tunnel) ? POLLIN : 0) | (has_pending ? POLLOUT : 0);
    int remote = (has_pending ? 0 : POLLIN) | (tunnel->dial.output.length > 0 ? POLLOUT : 0);

    watched[0] = (struct pollfd){local ? tunnel->local : -1, (short)local};
    watched[1] = (struct pollfd){remote ? tunnel->dial.fd : -1, (short)remote};
}

/* These two return false if the local client has gone. */

static bool read_local(struct tunnel *tunnel)
{
    static uint8_t bytes[READ_SIZE];

    dial_flush(&tunnel->dial);
    if (!wants_local_input(tunnel))
        return true;

    ssize_t count = recv(tunnel->local, bytes, sizeof(bytes), 0);
    if (count > 0)
        dial_send_bytes(&tunnel->dial, span_of(bytes, (size_t)count));
    else if (count == 0)
        dial_send(&tunnel->dial, json_pack("{ss}", "type", "close_stdin"));
    tunnel->local_has_ended = count == 0;
    return count >= 0 || errno == EAGAIN;
}

static bool write_local(struct tunnel *tunnel)
{
    struct span bytes = buffer_span(&tunnel->pending);
    ssize_t count = bytes.length ? send(tunnel->local, bytes.data, bytes.length, MSG_NOSIGNAL) : 0;

    if (count > 0)
        buffer_consume(&tunnel->pending, (size_t)count);
    return count >= 0 || errno == EAGAIN;
}

static int take_frame(struct tunnel *tunnel, struct span text, struct error *error)
{
    AUTO_JSON json_t *frame = json_loadb((const char *)text.data, text.length, 0, NULL);
    const char *type = reply_text(frame, "type");
    const char *reason = reply_text(frame, "reason");

    if (text_equal(type, "error"))
        return FAIL(error, ERROR_UNAVAILABLE, "%s", reply_text(frame, "message"));
    if (text_equal(type, "output_closed"))
        shutdown(tunnel->local, SHUT_WR);
    if (!text_equal(type, "closed"))
        return 1;
    tunnel->is_whole = text_equal(reason, "backend_closed");
    return tunnel->is_whole
               ? 0
               : FAIL(error, ERROR_UNAVAILABLE, "the server ended the connection (%s)", reason);
}

int tunnel_advance(struct tunnel *tunnel, struct error *error)
{
    struct websocket_message message;

    tunnel->has_more = false;
    if (!read_local(tunnel))
        return 0;
    for (int i = 0; i < MESSAGES_PER_TURN; i++) {
        if (!write_local(tunnel))
            return 0;

        int result = tunnel->pending.length ? 0 : dial_next(&tunnel->dial, &message, error);
        if (result <= 0)
            return result < 0 ? -1 : 1;
        if (message.opcode == WEBSOCKET_BINARY)
            buffer_append_span(&tunnel->pending, message.payload);
        else if ((result = take_frame(tunnel, message.payload, error)) <= 0)
            return result;
    }
    tunnel->has_more = true;
    return 1;
}

void tunnel_close(struct tunnel *tunnel)
{
    static const struct linger reset = {.l_onoff = 1};

    if (!tunnel->is_whole)
        setsockopt(tunnel->local, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    fd_close(&tunnel->local);
    dial_close(&tunnel->dial);
    buffer_release(&tunnel->pending);
}
