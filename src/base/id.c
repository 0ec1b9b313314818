#include "base/id.h"

#include <ctype.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define GETENTROPY_MAX 256

void random_fill(void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += GETENTROPY_MAX)
        CHECK(getentropy((uint8_t *)bytes + done, LESSER(size - done, GETENTROPY_MAX)) == 0);
}

void id_generate(char id[ID_SIZE], const char *prefix)
{
    uint64_t now = (uint64_t)clock_wall_ms();
    uint8_t uuid[16];
    char hex[2 * sizeof(uuid) + 1];

    random_fill(uuid, sizeof(uuid));
    for (int i = 0; i < 6; i++)
        uuid[i] = (uint8_t)(now >> (8 * (5 - i)));
    uuid[6] = 0x70 | (uuid[6] & 0x0f);
    uuid[8] = 0x80 | (uuid[8] & 0x3f);
    text_hex(hex, span_of(uuid, sizeof(uuid)));
    CHECK(text_format(id, ID_SIZE, "%s%.8s-%.4s-%.4s-%.4s-%.12s", prefix, hex, hex + 8, hex + 12,
                      hex + 16, hex + 20));
}

bool id_is_valid(const char *text, const char *prefix)
{
    static const char pattern[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    const char *uuid = text_after(text, prefix);

    if (!uuid || strlen(uuid) != strlen(pattern))
        return false;
    for (size_t i = 0; pattern[i]; i++) {
        if (pattern[i] == '-' ? uuid[i] != '-' : !isxdigit((unsigned char)uuid[i]))
            return false;
    }
    return true;
}

void id_digits(const char *id, char digits[ID_DIGITS + 1])
{
    const char *uuid = strchr(id, '_');
    size_t length = 0;

    CHECK(uuid);
    while (*++uuid && length < ID_DIGITS) {
        if (*uuid != '-')
            digits[length++] = *uuid;
    }
    digits[length] = '\0';
}
