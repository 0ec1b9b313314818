#include "builder/digest.h"

#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>

#include "base/text.h"
#include "builder/tar.h"

int digest_check(int fd, bool decompresses, const char *digest, struct error *error)
{
    AUTO_TAR struct archive *reader = tar_open_as_bytes(fd, decompresses);
    static uint8_t block[TAR_BLOCK_SIZE];
    const char *expected = text_after(digest, "sha256:") ?: text_after(digest, "sha512:");
    const struct nettle_hash *hash =
        text_after(digest, "sha256:") ? &nettle_sha256 : &nettle_sha512;
    union {
        struct sha256_ctx sha256;
        struct sha512_ctx sha512;
    } context;
    char actual[2 * SHA512_DIGEST_SIZE + 1];
    struct archive_entry *entry;
    la_ssize_t size = 0;

    if (!expected)
        return FAIL(error, ERROR_INVALID, "'%s' is neither a SHA-256 nor a SHA-512 digest", digest);

    int found = tar_next(reader, &entry, error);
    if (found < 0)
        return -1;
    hash->init(&context);
    while (found && (size = archive_read_data(reader, block, sizeof(block))) > 0)
        hash->update(&context, (size_t)size, block);
    if (size < 0)
        return tar_check(reader, ARCHIVE_FATAL, error);
    hash->digest(&context, hash->digest_size, block);
    text_hex(actual, span_of(block, hash->digest_size));
    if (!text_equal(actual, expected))
        return FAIL(error, ERROR_INVALID, "its digest is %s:%s, not %s", hash->name, actual,
                    digest);
    return 0;
}
