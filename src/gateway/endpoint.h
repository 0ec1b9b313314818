/*
 * One non-blocking stream socket, with or without TLS, seen as bytes that have arrived and bytes
 * that wait to leave. Its owner has one callback, which means "look again": input came or ended,
 * congestion cleared, or the endpoint failed. The callback comes only from the loop, never from
 * inside a call below, and input that is left unconsumed does not bring it again. Every call is
 * harmless on an endpoint that has failed.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* Reading pauses while this much is unconsumed. Under memory pressure it pauses at the second. */
#define ENDPOINT_INPUT_MAX KIB(256)
#define ENDPOINT_INPUT_ASSURED KIB(80)
/* This much waiting to leave is congestion. */
#define ENDPOINT_OUTPUT_MAX KIB(128)

struct endpoint;

/* What has arrived. It stays valid until you consume any of it or return to the loop. */
struct span endpoint_input(const struct endpoint *endpoint);
void endpoint_consume(struct endpoint *endpoint, size_t size);
/* Nothing more will arrive, though input may remain. Also true after a failure. */
bool endpoint_has_ended(const struct endpoint *endpoint);
/* The end was a failure, or TLS ended without close_notify, so the input may be cut short. */
bool endpoint_was_cut(const struct endpoint *endpoint);
/* Why nothing more can be sent, as after a reset; or NULL. Input may remain. */
const char *endpoint_failure(const struct endpoint *endpoint);

/*
 * Takes all the bytes. Small writes of one turn of the loop leave together; a large one goes
 * straight to the socket. Stop producing while the endpoint is congested.
 */
void endpoint_write(struct endpoint *endpoint, struct span bytes);
bool endpoint_is_congested(const struct endpoint *endpoint);
/* Ends our direction once the output has left. Later writes are dropped. */
void endpoint_finish(struct endpoint *endpoint);
/* As endpoint_finish, without close_notify: for passing on an end that was cut. */
void endpoint_finish_abruptly(struct endpoint *endpoint);

/* The rest is for the owner, which is a flow and never its relay. */

typedef void endpoint_callback(void *context);
struct ssl_st;

/* Once, before the first endpoint is opened. */
int endpoints_start(struct error *error);

/* Takes the descriptor, a TCP socket, and sets TCP_NODELAY. The callback comes soon after. */
struct endpoint *endpoint_open(int fd, endpoint_callback *callback, void *context);
/* Counts its traffic as forwarded. */
void endpoint_meter(struct endpoint *endpoint);
/* Brings the callback, although nothing has changed. */
void endpoint_wake(struct endpoint *endpoint);
/*
 * Takes `tls`, which is set to connect or to accept, and shakes hands, starting with the unconsumed
 * input. The callback comes when that is done or has failed.
 */
void endpoint_start_tls(struct endpoint *endpoint, struct ssl_st *tls);
/* It stays the endpoint's. */
struct ssl_st *endpoint_tls(const struct endpoint *endpoint);
bool endpoint_is_shaking_hands(const struct endpoint *endpoint);
/* Whether it has finished and all has left, or it has failed. The callback tells of this too. */
bool endpoint_is_drained(const struct endpoint *endpoint);
/* Frees it, even from its callback. Unless it is drained, the peer sees a reset. Accepts NULL. */
void endpoint_close(struct endpoint *endpoint);
