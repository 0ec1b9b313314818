#include "gateway/leaf.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/id.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/address.h"

static struct {
    char *certificate_pem;
    char *key_pem;
    STACK_OF(X509) * chain; /* the intermediate, once it is parsed */
    EVP_PKEY *signing_key;

    EVP_PKEY *key; /* of every leaf */
    struct leaf {
        char *host;
        X509 *certificate;
        uint64_t last_use;
    } cache[LEAVES_MAX];
    uint64_t uses;
} leaves;

static void leaf_forget(struct leaf *leaf)
{
    free(leaf->host);
    X509_free(leaf->certificate);
    *leaf = (struct leaf){0};
}

void leaves_configure(const char *certificate, const char *key)
{
    if (certificate && leaves.certificate_pem && text_equal(certificate, leaves.certificate_pem))
        return;

    for (size_t i = 0; i < LEAVES_MAX; i++)
        leaf_forget(&leaves.cache[i]);
    sk_X509_pop_free(TAKE(leaves.chain), X509_free);
    EVP_PKEY_free(TAKE(leaves.signing_key));
    free_wiped(TAKE(leaves.key_pem));
    free(TAKE(leaves.certificate_pem));
    if (certificate && key) {
        leaves.certificate_pem = xstrdup(certificate);
        leaves.key_pem = xstrdup(key);
    }
}

static bool load_intermediate(void)
{
    if (leaves.chain || !leaves.certificate_pem)
        return leaves.chain;

    BIO *certificate_text = BIO_new_mem_buf(leaves.certificate_pem, -1);
    BIO *key_text = BIO_new_mem_buf(leaves.key_pem, -1);
    X509 *certificate = PEM_read_bio_X509(certificate_text, NULL, NULL, NULL);
    /* With an empty passphrase, OpenSSL asks for none. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(key_text, NULL, NULL, (char[]){""});
    BIO_free(certificate_text);
    BIO_free(key_text);
    if (!certificate || !key || !X509_check_private_key(certificate, key)) {
        X509_free(certificate);
        EVP_PKEY_free(key);
        return false;
    }

    leaves.signing_key = key;
    leaves.chain = sk_X509_new_null();
    if (!leaves.key)
        leaves.key = EVP_EC_gen("P-256");
    CHECK(leaves.key && sk_X509_push(leaves.chain, certificate) > 0);
    return true;
}

static bool add_extensions(X509 *leaf, X509 *issuer, const char *host)
{
    struct address address;
    AUTO_FREE char *name = xprintf("%s:%s", address_parse(host, &address) ? "IP" : "DNS", host);
    /* Python's strict mode wants the key identifiers. */
    const struct {
        int id;
        const char *value;
    } extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid"},
        {NID_subject_alt_name, name},
    };
    X509V3_CTX context = {0};
    bool is_done = true;

    X509V3_set_ctx(&context, issuer, leaf, NULL, NULL, 0);
    for (size_t i = 0; is_done && i < ARRAY_SIZE(extensions); i++) {
        X509_EXTENSION *extension =
            X509V3_EXT_nconf_nid(NULL, &context, extensions[i].id, extensions[i].value);

        is_done = extension && X509_add_ext(leaf, extension, -1);
        X509_EXTENSION_free(extension);
    }
    return is_done;
}

static bool set_subject(X509 *leaf, const char *host)
{
    X509_NAME *subject = X509_get_subject_name(leaf);

    return X509_NAME_add_entry_by_NID(subject, NID_organizationName, MBSTRING_ASC,
                                      (const uint8_t *)"Airlock", -1, -1, 0) &&
           (strlen(host) > ub_common_name ||
            X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_ASC, (const uint8_t *)host,
                                       -1, -1, 0));
}

/* A leaf lasts exactly as long as the intermediate, whose renewal empties the cache. */
static X509 *issue(const char *host)
{
    X509 *issuer = sk_X509_value(leaves.chain, 0);
    X509 *leaf = X509_new();
    uint64_t serial;

    random_fill(&serial, sizeof(serial));
    if (leaf && X509_set_version(leaf, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(leaf), serial | 1) &&
        X509_set_issuer_name(leaf, X509_get_subject_name(issuer)) && set_subject(leaf, host) &&
        X509_set1_notBefore(leaf, X509_get0_notBefore(issuer)) &&
        X509_set1_notAfter(leaf, X509_get0_notAfter(issuer)) && X509_set_pubkey(leaf, leaves.key) &&
        add_extensions(leaf, issuer, host) && X509_sign(leaf, leaves.signing_key, EVP_sha256()) > 0)
        return leaf;
    X509_free(leaf);
    return NULL;
}

static X509 *find_or_issue(const char *host)
{
    struct leaf *chosen = leaves.cache;

    for (struct leaf *leaf = leaves.cache; leaf < leaves.cache + LEAVES_MAX; leaf++) {
        if (leaf->certificate && text_equal(leaf->host, host)) {
            leaf->last_use = ++leaves.uses;
            return leaf->certificate;
        }
        if (leaf->last_use < chosen->last_use)
            chosen = leaf;
    }
    leaf_forget(chosen);
    *chosen = (struct leaf){xstrdup(host), issue(host), ++leaves.uses};
    return chosen->certificate;
}

bool leaf_present(SSL *tls, const char *host)
{
    X509 *leaf = load_intermediate() ? find_or_issue(host) : NULL;
    bool is_done = leaf && SSL_use_cert_and_key(tls, leaf, leaves.key, leaves.chain, 1);

    ERR_clear_error();
    return is_done;
}
