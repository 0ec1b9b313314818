/* Every reply fits the smallest datagram, asks what the query asked, and is itself no query. */
#include "base/text.h"
#include "gateway/dns_message.h"

#define PLAIN_DATAGRAM_MAX 512

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer reply = {0};
    struct dns_query query;
    struct dns_query echo;

    if (!dns_query_parse(span_of(data, size), &query))
        return 0;
    dns_reply_encode(&query, query.fault, query.fault ? NULL : data, &reply);
    CHECK(reply.length <= PLAIN_DATAGRAM_MAX && !dns_query_parse(buffer_span(&reply), &echo));

    reply.storage[2] &= 0x7f;
    CHECK(dns_query_parse(buffer_span(&reply), &echo) && echo.id == query.id);
    CHECK(query.fault || (echo.type == query.type && text_equal(echo.name, query.name)));
    return 0;
}
