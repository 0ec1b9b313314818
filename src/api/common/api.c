#include "api/common/api.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/file.h"
#include "base/id.h"
#include "base/memory.h"
#include "base/text.h"

static int load_tokens_key(uint8_t key[TOKENS_KEY_BYTES], struct error *error)
{
    AUTO_WIPED_BUFFER struct buffer stored = {0};

    if (file_read(AT_FDCWD, TOKENS_KEY_FILE, KIB(1), &stored, error) < 0) {
        if (errno != ENOENT)
            return -1;
        random_fill(key, TOKENS_KEY_BYTES);
        return file_replace(AT_FDCWD, TOKENS_KEY_FILE, span_of(key, TOKENS_KEY_BYTES), 0600, error);
    }
    if (stored.length != TOKENS_KEY_BYTES)
        return FAIL(error, ERROR_INTERNAL,
                    TOKENS_KEY_FILE " is damaged; removing it gives every sandbox new tokens");
    memcpy(key, buffer_span(&stored).data, TOKENS_KEY_BYTES);
    return 0;
}

struct api *api_new(struct core *core, const char *domain, struct error *error)
{
    AUTO_WIPE struct api *api = NEW(struct api);

    api->core = core;
    api->domain = domain;
    list_init(&api->calls);
    if (load_tokens_key(api->tokens_key, error) < 0)
        return NULL;
    api->announced_builds = json_object();
    return TAKE(api);
}

void api_free(struct api *api)
{
    CHECK(!api || list_is_empty(&api->calls));
    if (api)
        json_decref(api->announced_builds);
    free_wiped(api);
}

void api_derive_token(const struct api *api, const char *purpose, const char *subject,
                      char token[TOKEN_SIZE])
{
    AUTO_FREE char *message = xprintf("%s\n%s", purpose, subject);
    uint8_t digest[SHA256_DIGEST_LENGTH];

    CHECK(HMAC(EVP_sha256(), api->tokens_key, TOKENS_KEY_BYTES, (const uint8_t *)message,
               strlen(message), digest, NULL));
    text_hex(token, span_of(digest, sizeof(digest)));
}

bool token_equal(const char *offered, const char *expected)
{
    return offered && strlen(offered) == strlen(expected) &&
           CRYPTO_memcmp(offered, expected, strlen(expected)) == 0;
}
