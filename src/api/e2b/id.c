#include "api/e2b/id.h"

#include "base/text.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

void e2b_id_of(const char *native_id, char id[E2B_ID_SIZE])
{
    id_digits(native_id, id);
}

static bool take_digits(const char *text, char id[E2B_ID_SIZE])
{
    if (strspn(text, HEX_DIGITS) != E2B_ID_DIGITS)
        return false;
    text_copy(id, E2B_ID_SIZE, text);
    text_make_lower(id);
    return true;
}

bool e2b_id_parse(const char *id, const char *prefix, char native_id[ID_SIZE])
{
    char hex[E2B_ID_SIZE];

    return take_digits(id, hex) && !id[E2B_ID_DIGITS] &&
           text_format(native_id, ID_SIZE, "%s%.8s-%.4s-%.4s-%.4s-%.12s", prefix, hex, hex + 8,
                       hex + 12, hex + 16, hex + 20);
}

static uint16_t port_of(struct span digits)
{
    uint64_t number;

    return text_parse_number(digits, UINT16_MAX, &number) ? (uint16_t)number : 0;
}

bool e2b_port_parse(const char *text, uint16_t *port)
{
    *port = port_of(span_of_text(text));
    return *port != 0;
}

bool e2b_host_parse(const char *host, uint16_t *port, char id[E2B_ID_SIZE])
{
    size_t length = strspn(host, "0123456789");

    if (length == 0 || host[length] != '-' || !take_digits(host + length + 1, id))
        return false;
    *port = port_of(span_of(host, length));

    char next = host[length + 1 + E2B_ID_DIGITS];
    return next == '.' || next == ':' || next == '\0';
}
