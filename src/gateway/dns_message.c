#include "gateway/dns_message.h"

#include "base/text.h"
#include "gateway/network_order.h"

#define HEADER_SIZE 12
#define LABEL_MAX 63
#define CLASS_INTERNET 1
#define POINTER_TO_QUESTION (0xc000 | HEADER_SIZE)

enum {
    FLAG_REPLY = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
};

/* A question has nothing before it to point to, so compression is refused as a long label. */
static bool take_name(struct span *from, struct dns_query *query)
{
    char text[HOST_SIZE];
    size_t length = 0;
    struct span label;

    while (span_take_vector(from, 1, &label)) {
        if (label.length == 0) {
            text[length] = '\0';
            query->is_host = host_normalize(span_of(text, length), query->name) == HOST_NAME;
            if (!query->is_host)
                text_copy(query->name, sizeof(query->name), text);
            return true;
        }
        if (length > 0)
            text[length++] = '.';
        if (label.length > LABEL_MAX || length + label.length > HOST_NAME_LENGTH_MAX)
            return false;
        for (size_t i = 0; i < label.length; i++) {
            uint8_t byte = label.data[i];
            /* A dot inside a label must not pass for two labels. */
            text[length++] = (char)(byte > ' ' && byte <= '~' && byte != '.' ? byte : '?');
        }
    }
    return false;
}

static enum dns_code take_question(struct span from, struct dns_query *query)
{
    struct span rest = from;
    uint32_t type;
    uint32_t class;

    if (!take_name(&rest, query) || !span_take_number(&rest, 2, &type) ||
        !span_take_number(&rest, 2, &class))
        return DNS_FORMAT_ERROR;
    if (class != CLASS_INTERNET)
        return DNS_NOT_IMPLEMENTED;
    query->type = (uint16_t)type;
    query->question_size = from.length - rest.length;
    CHECK(query->question_size <= sizeof(query->question));
    memcpy(query->question, from.data, query->question_size);
    return DNS_NO_ERROR;
}

bool dns_query_parse(struct span message, struct dns_query *query)
{
    struct span header;
    uint32_t id;
    uint32_t flags;
    uint32_t questions;

    if (!span_take(&message, HEADER_SIZE, &header) || !span_take_number(&header, 2, &id) ||
        !span_take_number(&header, 2, &flags) || !span_take_number(&header, 2, &questions) ||
        (flags & FLAG_REPLY))
        return false;

    *query = (struct dns_query){.id = (uint16_t)id, .flags = (uint16_t)flags};
    if (flags & FLAG_OPCODE)
        query->fault = DNS_NOT_IMPLEMENTED;
    else
        query->fault = questions == 1 ? take_question(message, query) : DNS_FORMAT_ERROR;
    return true;
}

static void append_words(struct buffer *to, const uint16_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_append_u8(to, (uint8_t)(words[i] >> 8));
        buffer_append_u8(to, (uint8_t)words[i]);
    }
}

void dns_reply_encode(const struct dns_query *query, enum dns_code code, const uint8_t *ipv4,
                      struct buffer *to)
{
    uint16_t flags = FLAG_REPLY | FLAG_RECURSION_AVAILABLE | code |
                     (query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED));
    const uint16_t header[] = {query->id, flags, query->question_size > 0, ipv4 != NULL, 0, 0};
    const uint16_t record[] = {POINTER_TO_QUESTION, DNS_TYPE_A, CLASS_INTERNET, 0,
                               DNS_TTL_SECONDS,     4};

    append_words(to, header, ARRAY_SIZE(header));
    buffer_append(to, query->question, query->question_size);
    if (ipv4) {
        append_words(to, record, ARRAY_SIZE(record));
        buffer_append(to, ipv4, 4);
    }
}
