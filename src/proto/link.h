/*
 * A reliable sequence of frames between a keeper and its agent, over a transport that may break.
 * No I/O happens here: the owner moves bytes between a link and the transport.
 *
 *     frame = kind:u8 stream:u32 length:u32 payload 0xA5
 *
 * Each side counts the bytes of the frames that it received and keeps what it sent until the peer
 * acknowledges it. On every new transport the host sends HELLO and the guest answers WELCOME; both
 * carry that count, and both sides send again from there.
 *
 * virtio-serial does not tell a guest reliably where one host connection ended and the next began,
 * so the break is found in band. A frame's worth of zeros goes before each HELLO: it completes any
 * frame that was cut short, with the wrong last byte, and the guest drops that frame. The host
 * ignores everything before the WELCOME that repeats its HELLO's random nonce.
 *
 * A HELLO with an unfamiliar session number starts the counts afresh. That is how a clone, whose
 * keeper is new, leaves the streams of the VM that it was saved from.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "proto/message.h"

/* Of the link, the channel and the agent's messages together; exchanged in HELLO and WELCOME. */
#define GUEST_PROTOCOL_VERSION 1

#define LINK_PAYLOAD_MAX MESSAGE_SIZE_MAX
#define LINK_NONCE_SIZE 16
/* Unacknowledged bytes above which senders of bulk data wait. */
#define LINK_BACKLOG_HIGH MIB(1)

enum link_role {
    LINK_HOST,
    LINK_GUEST,
};

enum frame_kind {
    FRAME_HELLO = 1,
    FRAME_WELCOME = 2,
    FRAME_ACKNOWLEDGE = 3,
    /* The rest belong to the channel. */
    FRAME_OPEN = 4,
    FRAME_MESSAGE = 5,
    FRAME_CREDIT = 6,
    FRAME_CLOSE = 7,
};

struct frame {
    enum frame_kind kind;
    uint32_t stream;
    struct span payload;
};

struct link {
    enum link_role role;
    bool established; /* the current transport has had its HELLO and WELCOME */
    uint32_t peer_version;
    uint64_t session;
    uint8_t nonce[LINK_NONCE_SIZE];

    struct buffer input;
    uint64_t received;
    uint64_t received_acknowledged;

    struct buffer greeting; /* goes out first, and is never repeated */
    struct buffer backlog;  /* frames from offset `acknowledged` on */
    uint64_t acknowledged;
    size_t transmitted; /* how much of the backlog the current transport has taken */
};

enum link_event {
    LINK_FAILED = -1, /* the peer broke the protocol */
    LINK_NEEDS_INPUT,
    LINK_FRAME,
    LINK_NEW_SESSION, /* guest only: all that was in flight is forgotten */
};

/* `session` is random and not zero for a host, and zero for a guest. */
void link_init(struct link *link, enum link_role role, uint64_t session);
void link_release(struct link *link);

/*
 * Call when a new transport replaces the last. A host gives a fresh random nonce. A guest gives
 * NULL, and calls this only if its transport has connections of its own.
 */
void link_connect(struct link *link, const uint8_t *nonce);

/* Append received bytes to `input`, then call this until it needs more. */
enum link_event link_next(struct link *link, struct frame *frame, struct error *error);

void link_send(struct link *link, const struct frame *frame);
/* What to write to the transport next; empty when there is nothing. */
struct span link_output(const struct link *link);
void link_output_done(struct link *link, size_t size);
