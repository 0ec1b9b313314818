#include "api/common/cursor.h"

#include <openssl/crypto.h>

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"

#define PREFIX "pc1_"
#define CHECKSUM_DIGITS 16

char *cursor_encode(const char *collection, const char *position)
{
    AUTO_FREE char *summed = xprintf("%s\n%s", collection, position);
    char checksum[SHA256_HEX_SIZE];
    char digits[2 * CURSOR_POSITION_SIZE];

    CHECK(*position && strlen(position) < CURSOR_POSITION_SIZE);
    sha256_hex(checksum, span_of_text(summed));
    text_hex(digits, span_of_text(position));
    return xprintf(PREFIX "%s.%.*s", digits, CHECKSUM_DIGITS, checksum);
}

bool cursor_decode(const char *collection, const char *cursor, char position[CURSOR_POSITION_SIZE])
{
    const char *digits = text_after(cursor, PREFIX);
    if (!digits)
        return false;

    size_t length = strspn(digits, "0123456789abcdef") / 2;
    if (length >= CURSOR_POSITION_SIZE)
        return false;
    for (size_t i = 0; i < length; i++)
        position[i] = (char)(OPENSSL_hexchar2int(digits[2 * i]) << 4 |
                             OPENSSL_hexchar2int(digits[2 * i + 1]));
    position[length] = '\0';
    if (!*position)
        return false;

    AUTO_FREE char *expected = cursor_encode(collection, position);
    return text_equal(cursor, expected);
}
