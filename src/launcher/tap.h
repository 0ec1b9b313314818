/*
 * A VM's network namespace, which the caller is in. The tap is its only link, so nothing can leave
 * it; what is set up here only decides what reaches the gateway.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The VMM, with no capability, can open this tap and make no other. */
int tap_make(uid_t owner, struct error *error);
/*
 * Sends all that the guest sends to two new sockets, and nothing anywhere else. It is done again,
 * with the same result, for each new gateway.
 */
int tap_divert(bool is_root, int *tcp, int *udp, struct error *error);
