/* A guest's DNS query, and our reply to it. No I/O. Only the header and the question are read. */
#pragma once

#include "base/buffer.h"
#include "proto/host.h"

#define DNS_PORT 53
#define DNS_TTL_SECONDS 60

enum dns_code {
    DNS_NO_ERROR = 0,
    DNS_FORMAT_ERROR = 1,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
};

enum {
    DNS_TYPE_A = 1,
    DNS_TYPE_AAAA = 28
};

struct dns_query {
    uint16_t id;
    uint16_t flags;
    /* Unless it is DNS_NO_ERROR, this is the whole answer and there is no question. */
    enum dns_code fault;

    /* As it was sent, since clients compare it: a name of up to 255 bytes, a type and a class. */
    uint8_t question[255 + 4];
    size_t question_size;
    uint16_t type;
    /* Whether `name` is a host's, in its normal form. Otherwise it is only for people. */
    bool is_host;
    char name[HOST_SIZE];
};

/* False for what deserves no reply: a scrap, or a message that is itself a reply. */
MUST_CHECK bool dns_query_parse(struct span message, struct dns_query *query);
/* Appends a reply that holds the four bytes of `ipv4`, or with NULL no record. */
void dns_reply_encode(const struct dns_query *query, enum dns_code code, const uint8_t *ipv4,
                      struct buffer *to);
