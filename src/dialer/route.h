/* Asks the kernel's routing table, which knows the host's addresses as they are at this moment. */
#pragma once

#include "proto/address.h"

/* Returns a socket for the question below, or -1 with errno set. */
int route_open(void);
/* 1 if packets to the address would be delivered on this host, 0 if not, or -1 with errno set. */
int route_is_local(int socket, const struct address *address);
