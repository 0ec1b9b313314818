#include "api/e2b/signature.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#define SIGNATURE_VERSION "v1_"

/* The digest is of "path:operation:user:token", then ":expiry" if there is one. */
struct claim {
    EVP_MD_CTX *before_token; /* hashed once, since anyone may send a long path */
    const char *expiry;
    const char *signature;
};

static void hash_text(EVP_MD_CTX *hash, const char *text)
{
    CHECK(EVP_DigestUpdate(hash, text, strlen(text)));
}

static bool is_signed_with(const struct claim *claim, const char *token)
{
    AUTO_BUFFER struct buffer expected = {0};
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    uint8_t digest[SHA256_DIGEST_LENGTH];

    CHECK(hash && EVP_MD_CTX_copy_ex(hash, claim->before_token));
    hash_text(hash, token);
    if (claim->expiry) {
        hash_text(hash, ":");
        hash_text(hash, claim->expiry);
    }
    CHECK(EVP_DigestFinal_ex(hash, digest, NULL));
    EVP_MD_CTX_free(hash);

    buffer_append_span(&expected, span_of_text(SIGNATURE_VERSION));
    base64_encode(&expected, span_of(digest, sizeof(digest)));
    const char *padded = buffer_text(&expected);
    AUTO_FREE char *unpadded = xstrndup(padded, strcspn(padded, "="));
    return token_equal(claim->signature, unpadded);
}

/* The SDKs' URLs name no sandbox, so each is tried. */
static struct sandbox *find_signer(const struct call *call, const struct claim *claim)
{
    char token[TOKEN_SIZE];

    LIST_EACH (sandbox, &call->core->sandboxes, struct sandbox, node) {
        if (*call->sandbox_id && !text_equal(sandbox->record.id, call->sandbox_id))
            continue;
        envd_token(call->api, sandbox->record.id, token);
        if (is_signed_with(claim, token))
            return sandbox;
    }
    return NULL;
}

/* Digits only, which also leaves no room to extend a digest that one has been given. */
static int check_expiry(const char *expiry, struct error *error)
{
    uint64_t seconds;

    if (!text_parse_number(span_of_text(expiry), INT64_MAX, &seconds))
        return FAIL(error, ERROR_UNAUTHORIZED, "signature_expiration must be in Unix seconds");
    if ((int64_t)seconds < clock_wall_ms() / 1000)
        return FAIL(error, ERROR_UNAUTHORIZED, "signature is already expired");
    return 0;
}

int e2b_admit_signed(struct call *call, const struct signed_request *request, struct error *error)
{
    struct claim claim = {.expiry = call_query(call, "signature_expiration"),
                          .signature = call_query(call, "signature")};

    if (!claim.signature)
        return FAIL(
            error, ERROR_UNAUTHORIZED,
            "send the sandbox's access token in the header X-Access-Token, or sign the URL");
    /* With one, the same text could be split into another path and operation. */
    if (strchr(request->user, ':'))
        return FAIL(error, ERROR_UNAUTHORIZED, "a user's name cannot hold a colon");
    if (claim.expiry && check_expiry(claim.expiry, error) < 0)
        return -1;

    AUTO_FREE char *start = xprintf("%s:%s:%s:", request->path, request->operation, request->user);
    claim.before_token = EVP_MD_CTX_new();
    CHECK(claim.before_token && EVP_DigestInit_ex(claim.before_token, EVP_sha256(), NULL));
    hash_text(claim.before_token, start);
    struct sandbox *sandbox = find_signer(call, &claim);
    EVP_MD_CTX_free(claim.before_token);
    if (!sandbox)
        return FAIL(error, ERROR_UNAUTHORIZED, "the signature is wrong, or its sandbox is gone");
    return e2b_admit(call, sandbox, error);
}
