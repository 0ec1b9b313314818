/*
 * Undoes the compression of single messages in a gRPC, gRPC-Web or Connect stream, so that it can
 * be scrubbed. No I/O; trusts nothing.
 */
#pragma once

#include "base/buffer.h"

/* A compressed message is held whole, since its length goes first. This is gRPC's own default. */
#define GRPC_MESSAGE_MAX MIB(4)
#define GRPC_HELD_MAX MIB(16) /* in all streams together */

struct grpc_reader;

/* Whether a body of this type, which may be NULL, is a stream of such messages. */
bool grpc_has_messages(const char *content_type);

/* Without a `coding` that can be decoded, any compressed message is a failure. */
struct grpc_reader *grpc_reader_new(struct span coding);
void grpc_reader_free(struct grpc_reader *reader);

/* Takes all the input, and appends a bounded part of the result. A failure is final. */
MUST_CHECK bool grpc_reader_write(struct grpc_reader *reader, struct span input,
                                  struct buffer *output);
/* If so, write nothing to it until it has no more. */
bool grpc_reader_has_more(const struct grpc_reader *reader);
bool grpc_reader_is_between_messages(const struct grpc_reader *reader);
