/* The guest's UDP: queries go to the resolver, and the rest through the dialer's relays. */
#pragma once

#include <netinet/in.h>

#include "base/span.h"

/* A flow ends after this long without a datagram either way. */
#define UDP_IDLE_MS 60000
/* What a flow keeps while it is being dialled. */
#define UDP_WAITING_MAX KIB(16)

void udp_start(void);
/* Ends the flows that the policy no longer admits. */
void udp_reconfigure(void);
/* As if from `source`. It may be lost, as any datagram. */
void udp_send_to_guest(const struct sockaddr_in *guest, const struct sockaddr_in *source,
                       struct span payload);
