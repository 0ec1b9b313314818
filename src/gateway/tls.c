#include "gateway/tls.h"

#include <openssl/x509v3.h>

#include "base/span.h"
#include "gateway/leaf.h"
#include "proto/address.h"

/* For each offer, its names as ALPN lists them. */
static const char *const protocol_lists[] = {
    [TLS_PROTOCOL_NONE] = "",
    [TLS_PROTOCOL_HTTP1] = "\010http/1.1",
    [TLS_PROTOCOL_HTTP2] = "\002h2",
    [TLS_PROTOCOL_HTTP2 | TLS_PROTOCOL_HTTP1] = "\002h2\010http/1.1",
};

/* The contexts are made on first use, since OpenSSL is slow to start and large once started. */
static struct {
    const char *roots_directory;
    SSL_CTX *upstream;
    SSL_CTX *guest;
} contexts;

void tls_start(const char *roots_directory)
{
    contexts.roots_directory = roots_directory;
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    CHECK(OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL));

    SSL_CTX *context = SSL_CTX_new(method);
    CHECK(context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
          SSL_CTX_set_num_tickets(context, 0));
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    return context;
}

SSL *tls_for_upstream(const char *host, unsigned offer)
{
    struct span list = span_of_text(protocol_lists[offer]);
    struct address address;

    if (!contexts.upstream) {
        contexts.upstream = context_new(TLS_client_method());
        SSL_CTX_set_verify(contexts.upstream, SSL_VERIFY_PEER, NULL);
        CHECK(SSL_CTX_load_verify_dir(contexts.upstream, contexts.roots_directory));
    }

    SSL *tls = SSL_new(contexts.upstream);
    CHECK(tls && SSL_set_alpn_protos(tls, list.data, (unsigned)list.length) == 0);
    X509_VERIFY_PARAM *checks = SSL_get0_param(tls);
    /* An operator may trust a company's issuing certificate without its root. */
    X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                                X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    /* An empty name would switch the check off. */
    CHECK(host[0]);
    if (address_parse(host, &address))
        CHECK(X509_VERIFY_PARAM_set1_ip_asc(checks, host));
    else
        CHECK(X509_VERIFY_PARAM_set1_host(checks, host, 0) && SSL_set_tlsext_host_name(tls, host));
    SSL_set_connect_state(tls);
    return tls;
}

static int choose_protocol(SSL *tls, const uint8_t **name, uint8_t *length,
                           UNUSED const uint8_t *offered, UNUSED unsigned offered_length,
                           UNUSED void *context)
{
    const uint8_t *list = SSL_get_app_data(tls);

    *length = list[0];
    *name = list + 1;
    return *length > 0 ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

SSL *tls_for_guest(const char *host, enum tls_protocol protocol)
{
    if (!contexts.guest) {
        contexts.guest = context_new(TLS_server_method());
        SSL_CTX_set_alpn_select_cb(contexts.guest, choose_protocol, NULL);
    }

    SSL *tls = SSL_new(contexts.guest);
    CHECK(tls && SSL_set_app_data(tls, protocol_lists[protocol]));
    if (!leaf_present(tls, host)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_accept_state(tls);
    return tls;
}

enum tls_protocol tls_agreed_protocol(const SSL *tls)
{
    const uint8_t *name;
    unsigned length;

    SSL_get0_alpn_selected(tls, &name, &length);
    if (span_equal(span_of(name, length), span_of_text("h2")))
        return TLS_PROTOCOL_HTTP2;
    return span_equal(span_of(name, length), span_of_text("http/1.1")) ? TLS_PROTOCOL_HTTP1
                                                                       : TLS_PROTOCOL_NONE;
}
