/* Carries the channel's bytes to and from the keeper, over virtio-serial or vsock. */
#pragma once

#include "proto/channel.h"

/* `kind` is "serial" or "vsock". From then on the event loop feeds `served`. */
int transport_open(const char *kind, struct channel *served, struct error *error);
/* Writes as much as the transport takes. Call it after every turn of the loop. */
void transport_flush(void);
