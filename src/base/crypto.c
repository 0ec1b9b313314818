#include "base/crypto.h"

#include <limits.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/text.h"

void sha256_hex(char hex[SHA256_HEX_SIZE], struct span bytes)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    CHECK(SHA256(bytes.data, bytes.length, digest));
    text_hex(hex, span_of(digest, sizeof(digest)));
}

void base64_encode(struct buffer *to, struct span bytes)
{
    CHECK(bytes.length <= INT_MAX / 2);
    uint8_t *room = buffer_reserve(to, (bytes.length + 2) / 3 * 4 + 1);

    buffer_commit(to, (size_t)EVP_EncodeBlock(room, bytes.data, (int)bytes.length));
}

bool base64_decode(struct buffer *to, struct span text)
{
    if (text.length == 0)
        return true;
    if (text.length % 4 != 0 || text.length > INT_MAX)
        return false;

    /* OpenSSL skips white space at either end and reads '=' anywhere as a zero. */
    const uint8_t *end = text.data + text.length;
    size_t padding = end[-1] != '=' ? 0 : 1 + (end[-2] == '=');
    size_t padded_length = text.length / 4 * 3;
    if (memchr(text.data, '=', text.length - padding) ||
        EVP_DecodeBlock(buffer_reserve(to, padded_length), text.data, (int)text.length) !=
            (int)padded_length)
        return false;
    buffer_commit(to, padded_length - padding);
    return true;
}
