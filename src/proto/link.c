#include "proto/link.h"

#define FRAME_END 0xA5
#define FRAME_OVERHEAD 10
#define PADDING_SIZE (LINK_PAYLOAD_MAX + FRAME_OVERHEAD)
#define GREETING_SIZE (LINK_NONCE_SIZE + 4 + 8 + 8)
#define ACKNOWLEDGE_EVERY KIB(128)
/* Only a peer that asks for answers and never acknowledges them gets this far. */
#define LINK_BACKLOG_MAX MIB(16)

struct greeting {
    struct span nonce;
    uint32_t version;
    uint64_t session;
    uint64_t received;
};

void link_init(struct link *link, enum link_role role, uint64_t session)
{
    *link = (struct link){.role = role, .session = session};
}

void link_release(struct link *link)
{
    buffer_release(&link->input);
    buffer_release(&link->greeting);
    buffer_release(&link->backlog);
}

static void append_header(struct buffer *to, enum frame_kind kind, uint32_t stream, size_t length)
{
    CHECK(length <= LINK_PAYLOAD_MAX);
    buffer_append_u8(to, (uint8_t)kind);
    buffer_append_u32(to, stream);
    buffer_append_u32(to, (uint32_t)length);
}

static void append_greeting(struct link *link, enum frame_kind kind)
{
    append_header(&link->greeting, kind, 0, GREETING_SIZE);
    buffer_append(&link->greeting, link->nonce, LINK_NONCE_SIZE);
    buffer_append_u32(&link->greeting, GUEST_PROTOCOL_VERSION);
    buffer_append_u64(&link->greeting, link->session);
    buffer_append_u64(&link->greeting, link->received);
    buffer_append_u8(&link->greeting, FRAME_END);
    link->received_acknowledged = link->received;
}

void link_connect(struct link *link, const uint8_t *nonce)
{
    link->established = false;
    buffer_clear(&link->input);
    buffer_clear(&link->greeting);
    if (link->role == LINK_GUEST)
        return;

    memcpy(link->nonce, nonce, LINK_NONCE_SIZE);
    memset(buffer_reserve(&link->greeting, PADDING_SIZE), 0, PADDING_SIZE);
    buffer_commit(&link->greeting, PADDING_SIZE);
    append_greeting(link, FRAME_HELLO);
}

void link_send(struct link *link, const struct frame *frame)
{
    append_header(&link->backlog, frame->kind, frame->stream, frame->payload.length);
    buffer_append_span(&link->backlog, frame->payload);
    buffer_append_u8(&link->backlog, FRAME_END);
}

struct span link_output(const struct link *link)
{
    struct span backlog = buffer_span(&link->backlog);

    if (link->greeting.length > 0 || !link->established)
        return buffer_span(&link->greeting);
    return span_of(backlog.data + link->transmitted, backlog.length - link->transmitted);
}

void link_output_done(struct link *link, size_t size)
{
    CHECK(size <= link_output(link).length);
    if (link->greeting.length == 0) {
        link->transmitted += size;
        return;
    }
    buffer_consume(&link->greeting, size);
    if (link->greeting.length == 0)
        buffer_release(&link->greeting);
}

/* The peer has everything before `offset`. */
static int forget_until(struct link *link, uint64_t offset, struct error *error)
{
    /* An acknowledgement that is sent again after a break is older than the greeting's. */
    if (offset <= link->acknowledged)
        return 0;
    if (offset - link->acknowledged > link->transmitted)
        return FAIL(error, ERROR_INVALID, "acknowledged bytes that were never sent");

    size_t size = offset - link->acknowledged;
    buffer_consume(&link->backlog, size);
    link->transmitted -= size;
    link->acknowledged = offset;
    return 0;
}

static bool parse_greeting(struct span payload, struct greeting *greeting)
{
    /* Later versions may append fields. */
    return span_take(&payload, LINK_NONCE_SIZE, &greeting->nonce) &&
           span_take_u32(&payload, &greeting->version) &&
           span_take_u64(&payload, &greeting->session) &&
           span_take_u64(&payload, &greeting->received) && greeting->version > 0;
}

static int resume(struct link *link, const struct greeting *greeting, struct error *error)
{
    if (greeting->received < link->acknowledged)
        return FAIL(error, ERROR_INVALID, "asked again for bytes that it had acknowledged");
    /* The peer's count may include bytes from any earlier transport. */
    link->transmitted = link->backlog.length;
    if (forget_until(link, greeting->received, error) < 0)
        return -1;
    link->transmitted = 0;
    link->peer_version = greeting->version;
    link->established = true;
    return 0;
}

static enum link_event on_hello(struct link *link, struct span payload, struct error *error)
{
    struct greeting hello;

    if (!parse_greeting(payload, &hello))
        return FAIL(error, ERROR_INVALID, "malformed greeting");

    bool is_new = hello.session != link->session;
    if (is_new) {
        buffer_clear(&link->backlog);
        link->session = hello.session;
        link->received = 0;
        link->acknowledged = 0;
    }
    memcpy(link->nonce, hello.nonce.data, LINK_NONCE_SIZE);
    buffer_clear(&link->greeting);
    append_greeting(link, FRAME_WELCOME);
    if (resume(link, &hello, error) < 0)
        return LINK_FAILED;
    return is_new ? LINK_NEW_SESSION : LINK_NEEDS_INPUT;
}

static int on_welcome(struct link *link, struct span payload, struct error *error)
{
    struct greeting welcome;

    if (!parse_greeting(payload, &welcome) || welcome.session != link->session)
        return FAIL(error, ERROR_INVALID, "malformed greeting");
    return resume(link, &welcome, error);
}

/* Drops input up to the frame that repeats our nonce, and says whether that has begun. */
static bool seek_welcome(struct link *link)
{
    const size_t header_size = FRAME_OVERHEAD - 1;
    struct span input = buffer_span(&link->input);

    if (input.length < header_size + LINK_NONCE_SIZE)
        return false;
    const uint8_t *nonce =
        memmem(input.data + header_size, input.length - header_size, link->nonce, LINK_NONCE_SIZE);
    size_t end = nonce ? (size_t)(nonce - input.data) : input.length - LINK_NONCE_SIZE;
    buffer_consume(&link->input, end - header_size);
    return nonce != NULL;
}

static void skip_padding(struct link *link)
{
    struct span input = buffer_span(&link->input);
    size_t count = 0;

    for (uint64_t word; count + sizeof(word) <= input.length; count += sizeof(word)) {
        memcpy(&word, input.data + count, sizeof(word));
        if (word != 0)
            break;
    }
    while (count < input.length && input.data[count] == 0)
        count++;
    buffer_consume(&link->input, count);
}

/* Takes the next whole frame. Its payload stays valid until more input is appended. */
static enum link_event take_frame(struct link *link, struct frame *frame, struct error *error)
{
    for (;;) {
        if (link->role == LINK_GUEST)
            skip_padding(link);
        else if (!link->established && !seek_welcome(link))
            return LINK_NEEDS_INPUT;

        struct span input = buffer_span(&link->input);
        uint32_t length;
        uint8_t kind;
        uint8_t end;
        if (!span_take_u8(&input, &kind))
            return LINK_NEEDS_INPUT;
        if (kind < FRAME_HELLO || kind > FRAME_CLOSE)
            return FAIL(error, ERROR_INVALID, "unknown frame kind %u", kind);
        if (!span_take_u32(&input, &frame->stream) || !span_take_u32(&input, &length))
            return LINK_NEEDS_INPUT;
        if (length > LINK_PAYLOAD_MAX)
            return FAIL(error, ERROR_INVALID, "a frame of %u bytes is too long", length);
        if (!span_take(&input, length, &frame->payload) || !span_take_u8(&input, &end))
            return LINK_NEEDS_INPUT;

        buffer_consume(&link->input, length + FRAME_OVERHEAD);
        frame->kind = kind;
        if (end == FRAME_END)
            return LINK_FRAME;
        if (link->role == LINK_HOST || end != 0)
            return FAIL(error, ERROR_INVALID, "a frame does not end where it should");
        /* Cut short by a break and completed by padding: it will come again. */
    }
}

static void count_received(struct link *link, const struct frame *frame)
{
    link->received += frame->payload.length + FRAME_OVERHEAD;
    if (link->received - link->received_acknowledged >= ACKNOWLEDGE_EVERY) {
        link->received_acknowledged = link->received;
        link_send(link, &(struct frame){.kind = FRAME_ACKNOWLEDGE,
                                        .payload = span_of(&link->received, sizeof(uint64_t))});
    }
}

/* Returns LINK_NEEDS_INPUT for a frame that the link itself has dealt with. */
static enum link_event on_frame(struct link *link, struct frame *frame, struct error *error)
{
    uint64_t offset;

    if (frame->kind == FRAME_HELLO && link->role == LINK_GUEST)
        return on_hello(link, frame->payload, error);
    if (frame->kind == FRAME_WELCOME && link->role == LINK_HOST && !link->established)
        return on_welcome(link, frame->payload, error);
    if (frame->kind < FRAME_ACKNOWLEDGE || !link->established)
        return FAIL(error, ERROR_INVALID, "frame kind %u is out of turn", frame->kind);
    if (link->backlog.length > LINK_BACKLOG_MAX)
        return FAIL(error, ERROR_INVALID, "stopped acknowledging what it receives");

    count_received(link, frame);
    if (frame->kind != FRAME_ACKNOWLEDGE)
        return LINK_FRAME;
    if (!span_take_u64(&frame->payload, &offset))
        return FAIL(error, ERROR_INVALID, "malformed acknowledgement");
    return forget_until(link, offset, error);
}

enum link_event link_next(struct link *link, struct frame *frame, struct error *error)
{
    enum link_event event;

    while ((event = take_frame(link, frame, error)) == LINK_FRAME) {
        event = on_frame(link, frame, error);
        if (event != LINK_NEEDS_INPUT)
            break;
    }
    return event;
}
