#include "http/transport.h"

#include <errno.h>
#include <linux/sockios.h>
#include <openssl/err.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/file.h"

/* More than a TLS record, so that OpenSSL never holds back bytes that the loop cannot see. */
#define RECEIVE_SIZE KIB(64)

static void note_tls_stop(struct transport *transport)
{
    int reason = SSL_get_error(transport->tls, 0);

    if (reason == SSL_ERROR_ZERO_RETURN)
        transport->has_ended = true;
    else if (reason == SSL_ERROR_WANT_WRITE)
        transport->waits_to_write = true;
    else if (reason != SSL_ERROR_WANT_READ)
        transport->has_failed = true;
    ERR_clear_error();
}

/* How many bytes a socket call moved. */
static size_t note_result(struct transport *transport, ssize_t result)
{
    if (result < 0 && errno != EAGAIN && errno != EINTR)
        transport->has_failed = true;
    return result < 0 ? 0 : (size_t)result;
}

size_t transport_receive(struct transport *transport, struct buffer *input)
{
    size_t count = 0;

    transport->waits_to_write = false;
    if (transport->has_ended || transport->has_failed)
        return 0;
    uint8_t *room = buffer_reserve(input, RECEIVE_SIZE);
    if (transport->tls) {
        ERR_clear_error();
        if (!SSL_read_ex(transport->tls, room, RECEIVE_SIZE, &count))
            note_tls_stop(transport);
    } else {
        ssize_t result = recv(transport->fd, room, RECEIVE_SIZE, 0);

        transport->has_ended = result == 0;
        count = note_result(transport, result);
    }
    buffer_commit(input, count);
    return count;
}

static size_t send_some(struct transport *transport, struct span bytes)
{
    size_t count = 0;

    if (!transport->tls)
        return note_result(transport, send(transport->fd, bytes.data, bytes.length, MSG_NOSIGNAL));
    ERR_clear_error();
    if (!SSL_write_ex(transport->tls, bytes.data, bytes.length, &count)) {
        /* Nothing is sent before the handshake is over, so a write never has to read. */
        transport->has_failed =
            !SSL_want_write(transport->tls) || !BIO_should_retry(SSL_get_wbio(transport->tls));
        ERR_clear_error();
    }
    return count;
}

size_t transport_send(struct transport *transport, struct buffer *output)
{
    size_t before = output->length;

    for (size_t count = 1; count > 0 && output->length > 0 && !transport->has_failed;) {
        count = send_some(transport, buffer_span(output));
        buffer_consume(output, count);
    }
    return before - output->length;
}

bool transport_is_delivering(const struct transport *transport)
{
    int count = 0;

    return ioctl(transport->fd, SIOCOUTQ, &count) == 0 && count > 0;
}

void transport_end(struct transport *transport)
{
    if (transport->tls) {
        SSL_shutdown(transport->tls);
        ERR_clear_error();
        /* What still arrives is only thrown away, for which it need not be decrypted. */
        SSL_free(transport->tls);
        transport->tls = NULL;
    }
    if (shutdown(transport->fd, SHUT_WR) < 0)
        transport->has_failed = true;
}

void transport_break(struct transport *transport)
{
    static const struct linger at_once = {.l_onoff = 1};

    setsockopt(transport->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    transport->has_failed = true;
}

void transport_close(struct transport *transport)
{
    SSL_free(transport->tls);
    transport->tls = NULL;
    transport->has_failed = true;
    fd_close(&transport->fd);
}
