/*
 * IP addresses and ranges of both families, and the guard that tells public addresses from the
 * rest. Text comes from guests and clients, so each address has only its usual spelling.
 */
#pragma once

#include "base/macro.h"

/* IPv4 is held mapped, as ::ffff:a.b.c.d, so that the two ways to write it are one address. */
struct address {
    uint8_t bytes[16];
};

struct cidr {
    struct address first;
    uint8_t bits; /* of all 128 */
};

#define ADDRESS_TEXT_SIZE sizeof("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255")
#define CIDR_TEXT_SIZE (ADDRESS_TEXT_SIZE + sizeof("/128") - 1)

/* Four decimal numbers without leading zeros, or IPv6 without brackets or a zone. */
MUST_CHECK bool address_parse(const char *text, struct address *address);
void address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
/* From four bytes in network order. */
struct address address_of_ipv4(const void *bytes);
/* Its four bytes in network order, or NULL if it is IPv6. */
const uint8_t *address_ipv4(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);

/* ADDRESS/BITS, whose host bits are cleared, or an address alone. */
MUST_CHECK bool cidr_parse(const char *text, struct cidr *cidr);
void cidr_format(const struct cidr *cidr, char text[CIDR_TEXT_SIZE]);
/* An IPv6 range, even ::/0, holds no IPv4 address. */
bool cidr_contains(const struct cidr *cidr, const struct address *address);

/* The IPv4 address that a NAT64, 6to4, Teredo or IPv4-compatible address leads to. */
MUST_CHECK bool address_embedded_ipv4(const struct address *address, struct address *ipv4);

/*
 * NULL for a public address, or else what it is, as in "a loopback address". The documentation
 * ranges count as public.
 */
const char *address_guard(const struct address *address);
