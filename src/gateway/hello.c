#include "gateway/hello.h"

#include "base/buffer.h"
#include "gateway/network_order.h"

#define RECORD_HANDSHAKE 22
#define HANDSHAKE_CLIENT_HELLO 1
#define VERSION_AND_RANDOM_SIZE (2 + 32)

enum {
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ALPN = 16,
    EXTENSION_ENCRYPTED_HELLO = 0xfe0d,
    EXTENSION_ENCRYPTED_SERVER_NAME = 0xffce,
};

static bool read_server_name(struct span body, struct hello *hello)
{
    struct span list;
    struct span name;
    uint8_t type;

    return !hello->server_name[0] && span_take_vector(&body, 2, &list) && body.length == 0 &&
           span_take_u8(&list, &type) && type == 0 && span_take_vector(&list, 2, &name) &&
           list.length == 0 && host_normalize(name, hello->server_name) != HOST_INVALID;
}

static bool read_protocols(struct span body, struct hello *hello)
{
    struct span list;
    struct span protocol;

    if (!span_take_vector(&body, 2, &list) || body.length > 0)
        return false;
    while (span_take_vector(&list, 1, &protocol)) {
        hello->offers_http1 |= span_equal(protocol, span_of_text("http/1.1"));
        hello->offers_http2 |= span_equal(protocol, span_of_text("h2"));
    }
    return list.length == 0;
}

static bool read_extension(struct span *extensions, struct hello *hello)
{
    struct span body;
    uint32_t type;

    if (!span_take_number(extensions, 2, &type) || !span_take_vector(extensions, 2, &body))
        return false;
    switch (type) {
    case EXTENSION_SERVER_NAME:
        return read_server_name(body, hello);
    case EXTENSION_ALPN:
        return read_protocols(body, hello);
    case EXTENSION_ENCRYPTED_HELLO:
    case EXTENSION_ENCRYPTED_SERVER_NAME:
        hello->has_encrypted_hello = true;
        return true;
    default:
        return true;
    }
}

static bool read_body(struct span body, struct hello *hello)
{
    struct span start;
    struct span session;
    struct span ciphers;
    struct span compressions;
    struct span extensions = {0};

    if (!span_take(&body, VERSION_AND_RANDOM_SIZE, &start) ||
        !span_take_vector(&body, 1, &session) || !span_take_vector(&body, 2, &ciphers) ||
        !span_take_vector(&body, 1, &compressions) ||
        (body.length > 0 && !span_take_vector(&body, 2, &extensions)) || body.length > 0)
        return false;
    while (extensions.length > 0) {
        if (!read_extension(&extensions, hello))
            return false;
    }
    return true;
}

static enum hello_parse read_message(struct span message, struct hello *hello)
{
    struct span body;
    uint8_t type;

    if (!span_take_u8(&message, &type) || type != HANDSHAKE_CLIENT_HELLO)
        return HELLO_MALFORMED;
    if (!span_take_vector(&message, 3, &body))
        return HELLO_MORE;
    return message.length == 0 && read_body(body, hello) ? HELLO_DONE : HELLO_MALFORMED;
}

enum hello_parse hello_parse(struct span first_bytes, struct hello *hello)
{
    struct span rest = span_of(first_bytes.data, LESSER(first_bytes.length, HELLO_MAX));
    AUTO_BUFFER struct buffer message = {0};
    enum hello_parse result = HELLO_MORE;
    uint8_t type;

    *hello = (struct hello){0};
    while (result == HELLO_MORE && span_take_u8(&rest, &type)) {
        struct span fragment;
        uint32_t version;

        if (type != RECORD_HANDSHAKE)
            return HELLO_MALFORMED;
        if (!span_take_number(&rest, 2, &version) || !span_take_vector(&rest, 2, &fragment))
            break;
        if (fragment.length == 0)
            return HELLO_MALFORMED;
        buffer_append_span(&message, fragment);
        result = read_message(buffer_span(&message), hello);
    }
    return result == HELLO_MORE && first_bytes.length >= HELLO_MAX ? HELLO_MALFORMED : result;
}
