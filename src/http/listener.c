#include "http/listener.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/err.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/transport.h"

/* Of silence, before the kernel starts to ask whether a client is still there. */
#define PROBE_AFTER_SECONDS 60

struct http_listener {
    int fd;
    SSL_CTX *tls;
    char *url;
    bool is_loopback;
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static bool parse_address(const char *text, union address *address)
{
    const char *colon = strrchr(text, ':');
    uint64_t port;

    if (!colon || !text_parse_number(span_of_text(colon + 1), UINT16_MAX, &port))
        return false;
    size_t length = (size_t)(colon - text);
    AUTO_FREE char *host = xstrndup(text, length);

    if (host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
    }
    const char *numbers = strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, numbers, &address->v4.sin_addr) == 1;
}

static int read_address(const char *text, union address *address, struct error *error)
{
    if (parse_address(text, address))
        return 0;
    return FAIL(error, ERROR_INVALID,
                "cannot listen on \"%s\": write it as 127.0.0.1:8080, [::1]:8080 or localhost:8080",
                text);
}

int http_listener_check_address(const char *address, struct error *error)
{
    return read_address(address, &(union address){0}, error);
}

static void write_host(const union address *address, char host[INET6_ADDRSTRLEN])
{
    if (address->any.sa_family == AF_INET6)
        CHECK(inet_ntop(AF_INET6, &address->v6.sin6_addr, host, INET6_ADDRSTRLEN));
    else
        CHECK(inet_ntop(AF_INET, &address->v4.sin_addr, host, INET6_ADDRSTRLEN));
}

static void describe(struct http_listener *listener, const union address *address)
{
    const char *scheme = listener->tls ? "https" : "http";
    char host[INET6_ADDRSTRLEN];

    write_host(address, host);
    if (address->any.sa_family == AF_INET6) {
        listener->url = xprintf("%s://[%s]:%u", scheme, host, ntohs(address->v6.sin6_port));
        listener->is_loopback = IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    } else {
        listener->url = xprintf("%s://%s:%u", scheme, host, ntohs(address->v4.sin_port));
        listener->is_loopback = ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    }
}

static int bind_socket(struct http_listener *listener, const char *text, struct error *error)
{
    union address address = {0};
    socklen_t size = sizeof(address);
    const int on = 1;
    const int silence = PROBE_AFTER_SECONDS;

    if (read_address(text, &address, error) < 0)
        return -1;
    listener->fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Accepted sockets inherit the options. */
    if (listener->fd < 0 ||
        setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        setsockopt(listener->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        setsockopt(listener->fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)) < 0 ||
        setsockopt(listener->fd, IPPROTO_TCP, TCP_KEEPIDLE, &silence, sizeof(silence)) < 0 ||
        bind(listener->fd, &address.any, size) < 0 || listen(listener->fd, SOMAXCONN) < 0 ||
        getsockname(listener->fd, &address.any, &size) < 0)
        return FAIL_ERRNO(error, "cannot listen on %s", text);
    describe(listener, &address);
    return 0;
}

static int fail_tls(struct error *error, const char *what, const char *path)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);

    ERR_clear_error();
    return FAIL(error, ERROR_INVALID, "cannot use %s as the TLS %s: %s", path, what,
                reason ? reason : "it is not in PEM form");
}

static int load_identity(struct http_listener *listener, const char *certificate_file,
                         const char *key_file, struct error *error)
{
    static char no_passphrase[] = "";

    if (!certificate_file || !key_file)
        return FAIL(error, ERROR_INVALID, "TLS needs both a certificate and its key");
    SSL_CTX *tls = listener->tls = SSL_CTX_new(TLS_server_method());
    CHECK(tls && SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION));
    CHECK(SSL_CTX_set_cipher_list(tls, "ECDHE+AESGCM:ECDHE+CHACHA20"));
    /* HTTP's own framing shows whether a message was cut short. */
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                              SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    /* Otherwise OpenSSL would prompt on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(tls, no_passphrase);

    if (!SSL_CTX_use_certificate_chain_file(tls, certificate_file))
        return fail_tls(error, "certificate", certificate_file);
    if (!SSL_CTX_use_PrivateKey_file(tls, key_file, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(tls))
        return fail_tls(error, "key", key_file);
    return 0;
}

struct http_listener *http_listener_open(const char *address, const char *certificate_file,
                                         const char *key_file, struct error *error)
{
    struct http_listener *listener = NEW(struct http_listener);
    bool wants_tls = certificate_file || key_file;

    listener->fd = -1;
    if ((wants_tls && load_identity(listener, certificate_file, key_file, error) < 0) ||
        bind_socket(listener, address, error) < 0) {
        http_listener_free(listener);
        return NULL;
    }
    return listener;
}

void http_listener_free(struct http_listener *listener)
{
    if (!listener)
        return;
    fd_close(&listener->fd);
    SSL_CTX_free(listener->tls);
    free(listener->url);
    free(listener);
}

const char *http_listener_url(const struct http_listener *listener)
{
    return listener->url;
}

char *http_listener_key_digest(const struct http_listener *listener)
{
    AUTO_BUFFER struct buffer text = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    uint8_t *key = NULL;

    if (!listener->tls)
        return NULL;

    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(SSL_CTX_get0_certificate(listener->tls)), &key);
    CHECK(size > 0 && SHA256(key, (size_t)size, digest));
    OPENSSL_free(key);
    base64_encode(&text, span_of(digest, sizeof(digest)));
    return xstrdup(buffer_text(&text));
}

bool http_listener_is_loopback(const struct http_listener *listener)
{
    return listener->is_loopback;
}

int http_listener_fd(const struct http_listener *listener)
{
    return listener->fd;
}

int transport_accept(struct transport *transport, const struct http_listener *listener)
{
    union address peer = {0};
    socklen_t size = sizeof(peer);

    *transport = (struct transport){
        .fd = accept4(listener->fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC),
    };
    if (transport->fd < 0)
        return -1;
    write_host(&peer, transport->peer);
    if (listener->tls) {
        transport->tls = SSL_new(listener->tls);
        CHECK(transport->tls && SSL_set_fd(transport->tls, transport->fd));
        SSL_set_accept_state(transport->tls);
    }
    return 0;
}
