#include "api/e2b/connect_frame.h"

#include <endian.h>

#include "api/common/errors.h"
#include "base/clock.h"
#include "base/text.h"

#define FLAG_COMPRESSED 1
/* The protocol allows ten digits. */
#define TIMEOUT_MAX_MS UINT64_C(9999999999)
#define KEEPALIVE_DEFAULT_SECONDS 90
#define KEEPALIVE_MAX_SECONDS 86400

static const struct {
    const char *name;
    int status;
} codes[] = {
    [CONNECT_INTERNAL] = {"internal", 500},
    [CONNECT_INVALID_ARGUMENT] = {"invalid_argument", 400},
    [CONNECT_DEADLINE_EXCEEDED] = {"deadline_exceeded", 504},
    [CONNECT_NOT_FOUND] = {"not_found", 404},
    [CONNECT_ALREADY_EXISTS] = {"already_exists", 409},
    [CONNECT_PERMISSION_DENIED] = {"permission_denied", 403},
    [CONNECT_RESOURCE_EXHAUSTED] = {"resource_exhausted", 429},
    [CONNECT_FAILED_PRECONDITION] = {"failed_precondition", 400},
    [CONNECT_UNIMPLEMENTED] = {"unimplemented", 501},
    [CONNECT_UNAVAILABLE] = {"unavailable", 503},
    [CONNECT_UNAUTHENTICATED] = {"unauthenticated", 401},
};

enum connect_code connect_code_of(enum error_code code)
{
    static const enum connect_code meanings[] = {
        [ERROR_INVALID] = CONNECT_INVALID_ARGUMENT,
        [ERROR_UNAUTHORIZED] = CONNECT_UNAUTHENTICATED,
        [ERROR_FORBIDDEN] = CONNECT_PERMISSION_DENIED,
        [ERROR_NOT_FOUND] = CONNECT_NOT_FOUND,
        [ERROR_CONFLICT] = CONNECT_ALREADY_EXISTS,
        [ERROR_PRECONDITION] = CONNECT_FAILED_PRECONDITION,
        [ERROR_BUSY] = CONNECT_RESOURCE_EXHAUSTED,
        [ERROR_QUOTA] = CONNECT_RESOURCE_EXHAUSTED,
        [ERROR_CAPACITY] = CONNECT_RESOURCE_EXHAUSTED,
        [ERROR_UNAVAILABLE] = CONNECT_UNAVAILABLE,
        [ERROR_NO_USER] = CONNECT_UNAUTHENTICATED,
        [ERROR_MISFIT] = CONNECT_INVALID_ARGUMENT,
    };

    return (size_t)code < ARRAY_SIZE(meanings) ? meanings[code] : CONNECT_INTERNAL;
}

const char *connect_code_name(enum connect_code code)
{
    return codes[code].name;
}

int connect_code_status(enum connect_code code)
{
    return codes[code].status;
}

void connect_frame_encode(struct buffer *to, enum connect_frame_kind kind, struct span payload)
{
    uint32_t length = htobe32((uint32_t)payload.length);

    CHECK(payload.length <= UINT32_MAX);
    buffer_append_u8(to, (uint8_t)kind);
    buffer_append(to, &length, sizeof(length));
    buffer_append_span(to, payload);
}

int connect_frame_take(struct span *stream, size_t length_max, struct span *message,
                       struct error *error)
{
    struct span rest = *stream;
    uint32_t swapped_length;
    uint8_t flags;

    if (!span_take_u8(&rest, &flags) || !span_take_u32(&rest, &swapped_length))
        return 0;
    if (flags == FLAG_COMPRESSED)
        return FAIL(error, ERROR_INVALID, "compressed messages are not supported");
    if (flags != CONNECT_MESSAGE)
        return FAIL(error, ERROR_INVALID, "a message does not start with its envelope");

    uint32_t length = __builtin_bswap32(swapped_length);
    if (length > length_max)
        return FAIL(error, ERROR_INVALID, "a message is larger than %zu bytes", length_max);
    if (!span_take(&rest, length, message))
        return 0;
    *stream = rest;
    return 1;
}

int connect_frame_decode_request(struct span body, struct span *message, struct error *error)
{
    int found = connect_frame_take(&body, SIZE_MAX, message, error);

    if (found == 0)
        return FAIL(error, ERROR_INVALID, "the body is too short to hold its message");
    if (found > 0 && body.length > 0)
        return FAIL(error, ERROR_INVALID, "the body must be one message, but %zu bytes follow it",
                    body.length);
    return found < 0 ? -1 : 0;
}

int connect_parse_timeout(const char *value, int64_t *timeout_ms, struct error *error)
{
    uint64_t number = 0;

    if (value && !text_parse_number(span_of_text(value), TIMEOUT_MAX_MS, &number))
        return FAIL(error, ERROR_INVALID, "Connect-Timeout-Ms must be a number of up to 10 digits");
    *timeout_ms = (int64_t)number;
    return 0;
}

int connect_parse_keepalive(const char *value, int64_t *interval_ms, struct error *error)
{
    uint64_t seconds = KEEPALIVE_DEFAULT_SECONDS;

    if (value &&
        (!text_parse_number(span_of_text(value), KEEPALIVE_MAX_SECONDS, &seconds) || seconds == 0))
        return FAIL(error, ERROR_INVALID, "Keepalive-Ping-Interval must be 1 to %d seconds",
                    KEEPALIVE_MAX_SECONDS);
    *interval_ms = SECONDS_IN_MS(seconds);
    return 0;
}
