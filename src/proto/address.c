#include "proto/address.h"

#include <arpa/inet.h>

#include "base/text.h"

#define ADDRESS_BITS 128
#define IPV4_SIZE 4
#define IPV4_OFFSET 12
#define MAPPED_BITS 96

// clang-format off
#define IPV4(a, b, c, d, bits) {{{[10] = 0xff, 0xff, a, b, c, d}}, MAPPED_BITS + (bits)}
#define IPV6(bits, ...) {{{__VA_ARGS__}}, bits}
// clang-format on

static const struct cidr all_ipv4 = IPV4(0, 0, 0, 0, 0);
static const struct cidr global_ipv6 = IPV6(3, 0x20);
static const struct cidr nat64 = IPV6(96, 0x00, 0x64, 0xff, 0x9b);

static const char metadata[] = "a cloud metadata address";
static const char unspecified[] = "an unspecified address";
static const char loopback[] = "a loopback address";
static const char link_local[] = "a link-local address";
static const char private[] = "a private address";
static const char multicast[] = "a multicast address";
static const char reserved[] = "a reserved address";

/* The first that holds an address describes it. */
static const struct {
    struct cidr range;
    const char *description;
} guarded[] = {
    {IPV4(169, 254, 169, 254, 32), metadata},
    {IPV4(100, 100, 100, 200, 32), metadata}, /* Alibaba */
    {IPV4(192, 0, 0, 192, 32), metadata},     /* Oracle */
    {IPV4(168, 63, 129, 16, 32), metadata},   /* Azure; in no special range */
    {IPV4(0, 0, 0, 0, 8), unspecified},
    {IPV4(10, 0, 0, 0, 8), private},
    {IPV4(100, 64, 0, 0, 10), private}, /* carrier-grade NAT */
    {IPV4(127, 0, 0, 0, 8), loopback},
    {IPV4(169, 254, 0, 0, 16), link_local},
    {IPV4(172, 16, 0, 0, 12), private},
    {IPV4(192, 0, 0, 0, 24), reserved},
    {IPV4(192, 88, 99, 0, 24), reserved}, /* 6to4 relays */
    {IPV4(192, 168, 0, 0, 16), private},
    {IPV4(198, 18, 0, 0, 15), reserved}, /* benchmarks, and a gateway's synthetic addresses */
    {IPV4(224, 0, 0, 0, 4), multicast},
    {IPV4(240, 0, 0, 0, 4), reserved},

    {IPV6(32, 0xfd, 0x00, 0x0e, 0xc2), metadata}, /* AWS */
    {IPV6(128, 0), unspecified},
    {IPV6(128, [15] = 1), loopback},
    {IPV6(23, 0x20, 0x01), reserved}, /* protocol assignments, with Teredo */
    {IPV6(16, 0x20, 0x02), reserved}, /* 6to4 */
    {IPV6(7, 0xfc), private},
    {IPV6(10, 0xfe, 0x80), link_local},
    {IPV6(10, 0xfe, 0xc0), private}, /* site-local */
    {IPV6(8, 0xff), multicast},
};

static const struct {
    struct cidr range;
    uint8_t offset;
    uint8_t inversion;
} embeddings[] = {
    {IPV6(96, 0), IPV4_OFFSET},                            /* compatible */
    {IPV6(96, [8] = 0xff, 0xff), IPV4_OFFSET},             /* translated */
    {IPV6(96, 0x00, 0x64, 0xff, 0x9b), IPV4_OFFSET},       /* NAT64 */
    {IPV6(48, 0x00, 0x64, 0xff, 0x9b, 0, 1), IPV4_OFFSET}, /* NAT64 for local use */
    {IPV6(16, 0x20, 0x02), 2},                             /* 6to4 */
    {IPV6(32, 0x20, 0x01), IPV4_OFFSET, 0xff},             /* Teredo */
};

static struct address keep_bits(struct address address, unsigned bits)
{
    for (size_t i = 0; i < sizeof(address.bytes); i++) {
        unsigned kept = LESSER(bits, 8);

        address.bytes[i] &= (uint8_t)(0xff00 >> kept);
        bits -= kept;
    }
    return address;
}

static bool has_prefix(const struct address *address, const struct cidr *cidr)
{
    struct address prefix = keep_bits(*address, cidr->bits);

    return address_equal(&prefix, &cidr->first);
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

struct address address_of_ipv4(const void *bytes)
{
    struct address address = all_ipv4.first;

    memcpy(address.bytes + IPV4_OFFSET, bytes, IPV4_SIZE);
    return address;
}

const uint8_t *address_ipv4(const struct address *address)
{
    return has_prefix(address, &all_ipv4) ? address->bytes + IPV4_OFFSET : NULL;
}

bool address_parse(const char *text, struct address *address)
{
    uint8_t ipv4[IPV4_SIZE];

    if (inet_pton(AF_INET, text, ipv4) != 1)
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    *address = address_of_ipv4(ipv4);
    return true;
}

void address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    const uint8_t *ipv4 = address_ipv4(address);

    CHECK(inet_ntop(ipv4 ? AF_INET : AF_INET6, ipv4 ? ipv4 : address->bytes, text,
                    ADDRESS_TEXT_SIZE));
}

bool cidr_parse(const char *text, struct cidr *cidr)
{
    const char *slash = strchrnul(text, '/');
    char first[ADDRESS_TEXT_SIZE];
    struct address address;

    if ((size_t)(slash - text) >= sizeof(first))
        return false;
    text_format(first, sizeof(first), "%.*s", (int)(slash - text), text);

    unsigned implied = strchr(first, ':') ? 0 : MAPPED_BITS;
    uint64_t bits = ADDRESS_BITS - implied;
    if (!address_parse(first, &address) ||
        (*slash && !text_parse_number(span_of_text(slash + 1), ADDRESS_BITS - implied, &bits)))
        return false;
    cidr->bits = (uint8_t)(implied + bits);
    cidr->first = keep_bits(address, cidr->bits);
    return true;
}

void cidr_format(const struct cidr *cidr, char text[CIDR_TEXT_SIZE])
{
    char first[ADDRESS_TEXT_SIZE];

    address_format(&cidr->first, first);
    text_format(text, CIDR_TEXT_SIZE, "%s/%d", first,
                cidr->bits - (address_ipv4(&cidr->first) ? MAPPED_BITS : 0));
}

bool cidr_contains(const struct cidr *cidr, const struct address *address)
{
    return has_prefix(address, cidr) && (cidr->bits >= MAPPED_BITS || !address_ipv4(address));
}

bool address_embedded_ipv4(const struct address *address, struct address *ipv4)
{
    for (size_t i = 0; i < ARRAY_SIZE(embeddings); i++) {
        uint8_t bytes[IPV4_SIZE];

        if (!has_prefix(address, &embeddings[i].range))
            continue;
        for (size_t j = 0; j < sizeof(bytes); j++)
            bytes[j] = address->bytes[embeddings[i].offset + j] ^ embeddings[i].inversion;
        *ipv4 = address_of_ipv4(bytes);
        return true;
    }
    return false;
}

const char *address_guard(const struct address *address)
{
    /* On a host with only IPv6, NAT64 is the way to public IPv4. The tunnels are refused whole. */
    struct address target =
        has_prefix(address, &nat64) ? address_of_ipv4(address->bytes + IPV4_OFFSET) : *address;

    for (size_t i = 0; i < ARRAY_SIZE(guarded); i++) {
        if (has_prefix(&target, &guarded[i].range))
            return guarded[i].description;
    }
    return address_ipv4(&target) || has_prefix(&target, &global_ipv6) ? NULL : reserved;
}
