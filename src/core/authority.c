#include "core/authority.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/memory.h"

/* The certificate and its key are one file, so that a crash leaves both or neither. */
#define ROOT_FILE_MAX KIB(16)

#define DAY_SECONDS (24L * 60 * 60)
/* Snapshots hold the root, so it has to outlast all of them. */
#define ROOT_LIFETIME_SECONDS (30 * 365 * DAY_SECONDS)
/* For a guest whose clock is behind. */
#define BACKDATE_SECONDS DAY_SECONDS
#define SERIAL_BITS 127

struct identity {
    X509 *certificate;
    EVP_PKEY *key;
};

struct authority {
    struct identity root;
    char *root_pem;
};

static void identity_release(struct identity *identity)
{
    X509_free(identity->certificate);
    EVP_PKEY_free(identity->key);
}

#define AUTO_IDENTITY __attribute__((cleanup(identity_release)))

static bool set_serial(X509 *certificate)
{
    BIGNUM *number = BN_new();
    bool is_set = number && BN_rand(number, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                  BN_to_ASN1_INTEGER(number, X509_get_serialNumber(certificate));

    BN_free(number);
    return is_set;
}

static bool add_name(X509 *certificate, const char *field, const char *text)
{
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_UTF8,
                                      (const uint8_t *)text, -1, -1, 0);
}

static bool add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context;

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    bool is_added = extension && X509_add_ext(certificate, extension, -1);

    X509_EXTENSION_free(extension);
    return is_added;
}

/* Strict clients insist on critical constraints, on key usage and on both key identifiers. */
static bool add_extensions(X509 *certificate, X509 *issuer)
{
    bool is_root = certificate == issuer;

    return add_extension(certificate, issuer, NID_basic_constraints,
                         is_root ? "critical,CA:TRUE,pathlen:1" : "critical,CA:TRUE,pathlen:0") &&
           add_extension(certificate, issuer, NID_key_usage, "critical,keyCertSign,cRLSign") &&
           add_extension(certificate, issuer, NID_subject_key_identifier, "hash") &&
           (is_root ||
            (add_extension(certificate, issuer, NID_authority_key_identifier, "keyid:always") &&
             add_extension(certificate, issuer, NID_ext_key_usage, "serverAuth")));
}

/* `issuer` may be `made` itself. */
static int make_identity(struct identity *made, const struct identity *issuer, const char *name,
                         long lifetime_seconds, struct error *error)
{
    X509 *certificate = made->certificate = X509_new();

    made->key = EVP_EC_gen("P-256");
    if (certificate && made->key && X509_set_version(certificate, X509_VERSION_3) &&
        set_serial(certificate) && add_name(certificate, "O", "Airlock") &&
        add_name(certificate, "CN", name) &&
        X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
        X509_gmtime_adj(X509_getm_notBefore(certificate), -BACKDATE_SECONDS) &&
        X509_gmtime_adj(X509_getm_notAfter(certificate), lifetime_seconds) &&
        X509_set_pubkey(certificate, made->key) &&
        add_extensions(certificate, issuer->certificate) &&
        X509_sign(certificate, issuer->key, EVP_sha256()))
        return 0;

    const char *cause = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return FAIL(error, ERROR_INTERNAL, "cannot make a certificate: %s", cause ? cause : "unknown");
}

/* Either may be NULL. */
static char *to_pem(X509 *certificate, const EVP_PKEY *key)
{
    BIO *pem = BIO_new(BIO_s_secmem());
    char *data;

    CHECK(pem && (!certificate || PEM_write_bio_X509(pem, certificate)));
    CHECK(!key || PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL));
    size_t length = (size_t)BIO_get_mem_data(pem, &data);
    char *text = xstrndup(data, length);

    BIO_free(pem);
    return text;
}

static int make_root(struct identity *root, struct error *error)
{
    uint32_t tag;

    /* A name of its own, for a trust store that holds the roots of several installations. */
    random_fill(&tag, sizeof(tag));
    AUTO_FREE char *name = xprintf("Airlock Root %08x", tag);
    if (make_identity(root, root, name, ROOT_LIFETIME_SECONDS, error) < 0)
        return -1;

    AUTO_WIPE char *pem = to_pem(root->certificate, root->key);
    if (directory_make(AUTHORITY_DIRECTORY, 0700, error) < 0 ||
        file_replace(AT_FDCWD, AUTHORITY_ROOT_FILE, span_of_text(pem), 0600, error) < 0)
        return -1;

    return file_sync(".", error);
}

static int load_root(struct identity *root, struct error *error)
{
    AUTO_WIPED_BUFFER struct buffer text = {0};
    char no_passphrase[] = "";

    if (file_read(AT_FDCWD, AUTHORITY_ROOT_FILE, ROOT_FILE_MAX, &text, error) < 0)
        return errno == ENOENT ? make_root(root, error) : -1;

    BIO *pem = BIO_new_mem_buf(buffer_span(&text).data, (int)text.length);
    CHECK(pem);
    root->certificate = PEM_read_bio_X509(pem, NULL, NULL, no_passphrase);
    root->key = PEM_read_bio_PrivateKey(pem, NULL, NULL, no_passphrase);
    BIO_free(pem);
    if (root->certificate && root->key && X509_check_private_key(root->certificate, root->key))
        return 0;
    ERR_clear_error();
    return FAIL(error, ERROR_PRECONDITION,
                AUTHORITY_ROOT_FILE
                " in the data directory is not a certificate followed by its key; restore "
                "it, or remove it to get a new root, which existing sandboxes will not "
                "trust");
}

int authority_open(struct core *core, struct error *error)
{
    struct authority *authority = core->authority = NEW(struct authority);

    if (load_root(&authority->root, error) < 0)
        return -1;
    authority->root_pem = to_pem(authority->root.certificate, NULL);
    return 0;
}

void authority_release(struct core *core)
{
    AUTO_FREE struct authority *authority = TAKE(core->authority);

    if (!authority)
        return;
    identity_release(&authority->root);
    free(authority->root_pem);
}

const char *authority_root_pem(const struct core *core)
{
    return core->authority->root_pem;
}

int authority_issue(struct core *core, const char *sandbox_id, char **certificate, char **key,
                    struct error *error)
{
    AUTO_IDENTITY struct identity intermediate = {0};

    if (make_identity(&intermediate, &core->authority->root, sandbox_id,
                      AUTHORITY_INTERMEDIATE_LIFETIME_MS / 1000, error) < 0)
        return -1;
    *certificate = to_pem(intermediate.certificate, NULL);
    *key = to_pem(NULL, intermediate.key);
    return 0;
}
