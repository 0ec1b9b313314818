/*
 * A sealed text is FORMAT and, in base64, a nonce, a tag and the AES-256-GCM ciphertext of a JSON
 * array. The key file holds 64 hexadecimal digits, from which each use derives a key of its own.
 */
#include "core/secret_seal.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/hmac.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define FORMAT "v1:"
#define KEY_BYTES ((size_t)32)
#define NONCE_BYTES 12
#define TAG_BYTES 16
#define KEY_FILE_MAX KIB(1)

struct secrets {
    uint8_t sealing_key[KEY_BYTES];
    uint8_t digest_key[KEY_BYTES];
};

static void authenticate(uint8_t result[KEY_BYTES], const uint8_t key[KEY_BYTES], const char *text)
{
    CHECK(HMAC(EVP_sha256(), key, KEY_BYTES, (const uint8_t *)text, strlen(text), result, NULL));
}

static void adopt_key(struct core *core, const uint8_t key[KEY_BYTES])
{
    core->secrets = NEW(struct secrets);
    authenticate(core->secrets->sealing_key, key, "airlock seal " FORMAT);
    authenticate(core->secrets->digest_key, key, "airlock digest " FORMAT);
}

static bool parse_key(struct span text, uint8_t key[KEY_BYTES])
{
    size_t digits = 0;
    uint8_t byte;

    while (span_take_u8(&text, &byte)) {
        if (isspace(byte))
            continue;
        if (!isxdigit(byte) || digits == 2 * KEY_BYTES)
            return false;
        key[digits / 2] = (uint8_t)(key[digits / 2] << 4 | OPENSSL_hexchar2int(byte));
        digits++;
    }
    return digits == 2 * KEY_BYTES;
}

/* 1 if it was read, 0 if there is no such file. */
static int read_key(struct core *core, const char *path, struct error *error)
{
    AUTO_WIPED_BUFFER struct buffer text = {0};
    AUTO_WIPE uint8_t *key = xzalloc(KEY_BYTES);

    if (file_read(AT_FDCWD, path, KEY_FILE_MAX, &text, error) < 0)
        return errno == ENOENT ? 0 : -1;
    if (!parse_key(buffer_span(&text), key))
        return FAIL(error, ERROR_PRECONDITION,
                    "the secrets key %s must hold 64 hexadecimal digits and nothing else", path);
    adopt_key(core, key);
    return 1;
}

/* Not before the first secret, so that an operator who wants a key elsewhere has none to move. */
static int ensure_key(struct core *core, struct error *error)
{
    int found = core->secrets ? 1 : read_key(core, SECRETS_KEY_FILE, error);
    if (found != 0)
        return found;

    AUTO_WIPE uint8_t *key = xzalloc(KEY_BYTES);
    AUTO_WIPE char *line = xzalloc(2 * KEY_BYTES + 2);
    random_fill(key, KEY_BYTES);
    text_hex(line, span_of(key, KEY_BYTES));
    line[2 * KEY_BYTES] = '\n';
    if (file_replace(AT_FDCWD, SECRETS_KEY_FILE, span_of_text(line), 0600, error) < 0)
        return -1;
    adopt_key(core, key);
    return 0;
}

/* In place. The tag also covers `binding`. */
static bool run_cipher(const struct secrets *secrets, const json_t *binding, uint8_t *box,
                       size_t length, bool seals)
{
    AUTO_FREE char *bound = json_dumps(binding, JSON_COMPACT);
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    uint8_t *tag = box + NONCE_BYTES;
    uint8_t *text = tag + TAG_BYTES;
    int count;

    bool is_done =
        bound && cipher &&
        EVP_CipherInit_ex2(cipher, EVP_aes_256_gcm(), secrets->sealing_key, box, seals, NULL) &&
        EVP_CipherUpdate(cipher, NULL, &count, (const uint8_t *)bound, (int)strlen(bound)) &&
        EVP_CipherUpdate(cipher, text, &count, text, (int)length) &&
        (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, tag) > 0) &&
        EVP_CipherFinal_ex(cipher, text + count, &count) &&
        (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, tag) > 0);
    EVP_CIPHER_CTX_free(cipher);
    return is_done;
}

char *seal_json(struct core *core, const json_t *binding, const json_t *content,
                struct error *error)
{
    size_t length = json_dumpb(content, NULL, 0, JSON_COMPACT);
    size_t size = NONCE_BYTES + TAG_BYTES + length;
    AUTO_WIPE uint8_t *box = xzalloc(size);
    AUTO_BUFFER struct buffer text = {0};

    if (ensure_key(core, error) < 0)
        return NULL;
    random_fill(box, NONCE_BYTES);
    json_dumpb(content, (char *)box + NONCE_BYTES + TAG_BYTES, length, JSON_COMPACT);
    if (!run_cipher(core->secrets, binding, box, length, true)) {
        error_set(error, ERROR_INTERNAL, "cannot encrypt a secret");
        return NULL;
    }
    base64_encode(&text, span_of(box, size));
    return xprintf(FORMAT "%s", buffer_text(&text));
}

json_t *unseal_json(struct core *core, const json_t *binding, const char *sealed)
{
    const char *encoded = text_after(sealed, FORMAT);
    AUTO_WIPED_BUFFER struct buffer box = {0};

    if (!core->secrets || !encoded || !base64_decode(&box, span_of_text(encoded)) ||
        box.length <= NONCE_BYTES + TAG_BYTES)
        return NULL;

    size_t length = box.length - NONCE_BYTES - TAG_BYTES;
    if (!run_cipher(core->secrets, binding, box.storage, length, false))
        return NULL;
    return json_loadb((char *)box.storage + NONCE_BYTES + TAG_BYTES, length, 0, NULL);
}

/* Whose secret it is, and where it may go. */
static json_t *binding_of(const struct secret_record *record)
{
    return json_pack("[ssO?]", record->tenant, record->id, record->hosts);
}

int secret_seal(struct core *core, struct secret_record *record, const json_t *values,
                struct error *error)
{
    AUTO_JSON json_t *binding = binding_of(record);

    free(record->sealed);
    record->sealed = seal_json(core, binding, values, error);
    return record->sealed ? 0 : -1;
}

json_t *secret_unseal(struct core *core, const struct secret_record *record, struct error *error)
{
    AUTO_JSON json_t *binding = binding_of(record);
    json_t *values = unseal_json(core, binding, record->sealed);

    if (!values)
        error_set(error, ERROR_INTERNAL, "cannot decrypt the secret %s of tenant %s", record->name,
                  record->tenant);
    return values;
}

int secrets_digest(struct core *core, const char *value, char digest[SHA256_HEX_SIZE],
                   struct error *error)
{
    uint8_t bytes[KEY_BYTES];

    if (ensure_key(core, error) < 0)
        return -1;
    authenticate(bytes, core->secrets->digest_key, value);
    text_hex(digest, span_of(bytes, sizeof(bytes)));
    return 0;
}

int secrets_gather(struct core *core, struct error *error)
{
    const char *path = core->config.secrets_key_path;
    int found = path ? read_key(core, path, error) : 1;

    if (found == 0)
        return FAIL(error, ERROR_PRECONDITION,
                    "the secrets key %s is missing; for a first one, write the output of `openssl "
                    "rand -hex 32` there",
                    path);
    return found < 0 ? -1 : 0;
}

int secrets_open(struct core *core, struct error *error)
{
    const char *path = core->config.secrets_key_path;
    AUTO_SECRET struct secret_record sample = {0};

    json_set_alloc_funcs(malloc, free_wiped);
    if (!core->secrets && read_key(core, SECRETS_KEY_FILE, error) < 0)
        return -1;
    int found = store_get_any_secret(core->store, &sample, error);
    if (found <= 0)
        return found;
    if (!core->secrets)
        return FAIL(error, ERROR_PRECONDITION,
                    "secrets are stored, but their key is missing; restore " SECRETS_KEY_FILE
                    " in the data directory, or name the key with --secrets-key");

    AUTO_JSON json_t *values = secret_unseal(core, &sample, error);
    if (!values)
        return FAIL(error, ERROR_PRECONDITION,
                    "%s is not the key that the stored secrets were encrypted with",
                    path ? path : SECRETS_KEY_FILE);
    return 0;
}

void secrets_release(struct core *core)
{
    free_wiped(TAKE(core->secrets));
}
