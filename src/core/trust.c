#include "core/trust.h"

#include <glob.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/jail.h"
#include "proto/login_path.h"

#define GUEST_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
/* From here update-ca-certificates puts it back into the bundle. */
#define GUEST_ROOT "/usr/local/share/ca-certificates/airlock.crt"
/* The gateway loses no query, and without one there is no point in asking twice. */
#define GUEST_RESOLVER "nameserver " GATEWAY_ADDRESS "\noptions timeout:15 attempts:1\n"
#define PEM_FILE_MAX MIB(4)

void trust_guest_files(const char *root_pem, struct guest_file files[GUEST_FILES_COUNT])
{
    BIO *text = BIO_new_mem_buf(root_pem, -1);
    X509 *root = PEM_read_bio_X509(text, NULL, NULL, NULL);

    CHECK(root);
    files[0] = (struct guest_file){GUEST_ROOT, root_pem};
    /* An image's bundle may end in the middle of a line. */
    files[1] = (struct guest_file){GUEST_BUNDLE, "\n", .append = true};
    files[2] = (struct guest_file){GUEST_BUNDLE, root_pem, .append = true};
    files[3] = (struct guest_file){.content = root_pem};
    text_format(files[3].path, sizeof(files[3].path), "/etc/ssl/certs/%08lx.0",
                X509_subject_name_hash(root));
    files[4] = (struct guest_file){GUEST_RESOLVER_PATH, GUEST_RESOLVER};
    files[5] = (struct guest_file){LOGIN_PATH_FILE, LOGIN_PATH_SCRIPT};
    X509_free(root);
    BIO_free(text);
}

void trust_guest_variables(json_t *env)
{
    AUTO_JSON json_t *variables = json_pack(
        "{ss ss ss ss ss ss}", "SSL_CERT_FILE", GUEST_BUNDLE, "REQUESTS_CA_BUNDLE", GUEST_BUNDLE,
        "CURL_CA_BUNDLE", GUEST_BUNDLE, "AWS_CA_BUNDLE", GUEST_BUNDLE,
        "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", GUEST_BUNDLE, "NODE_EXTRA_CA_CERTS", GUEST_ROOT);

    json_object_update_missing(env, variables);
}

/* Named by hash, a root is read only when it is needed, which keeps gateways small and quick. */
int trust_add_host_roots(struct bundle *bundle, struct error *error)
{
    AUTO_FREE char *pattern = xprintf("%s/????????.[0-9]", X509_get_default_cert_dir());
    glob_t found = {0};
    int result = 0;

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];

        if (access(path, R_OK) == 0)
            result = bundle_add(bundle, basename(path), path, error);
    }
    globfree(&found);
    return result;
}

static int add_root(struct bundle *bundle, X509 *root, struct error *error)
{
    BIO *text = BIO_new(BIO_s_mem());
    char name[32];
    char *pem = NULL;

    for (int twin = 0; twin == 0 || bundle_has(bundle, name); twin++)
        text_format(name, sizeof(name), "%08lx.%d", X509_subject_name_hash(root), twin);
    CHECK(text && PEM_write_bio_X509(text, root));

    long size = BIO_get_mem_data(text, &pem);
    int result = bundle_add_bytes(bundle, name, span_of(pem, (size_t)size), error);
    BIO_free(text);
    return result;
}

int trust_add_roots_from(struct bundle *bundle, const char *pem_path, struct error *error)
{
    AUTO_BUFFER struct buffer content = {0};
    size_t count = 0;
    int result = 0;

    if (file_read(AT_FDCWD, pem_path, PEM_FILE_MAX, &content, error) < 0)
        return -1;

    BIO *text = BIO_new_mem_buf(buffer_text(&content), (int)content.length);
    for (X509 *root; result == 0 && (root = PEM_read_bio_X509(text, NULL, NULL, NULL)); count++) {
        result = add_root(bundle, root, error);
        X509_free(root);
    }
    BIO_free(text);

    bool read_to_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    if (result == 0 && (count == 0 || !read_to_end))
        return FAIL(error, ERROR_INVALID, "certificate %zu in %s is missing or is not valid PEM",
                    count + 1, pem_path);
    return result;
}
