/* Where a guest's TCP or UDP flow leads. */
#pragma once

#include <netinet/in.h>

#include "proto/policy.h"

/*
 * Writes the name that a synthetic address stands for ("" if that is not known), or any other
 * address as text. Returns whether it is synthetic.
 */
bool destination_host(struct in_addr address, char *host, size_t size);
/* Whether the policy in force admits a socket to `host`, which led to `dialled` ("" if not yet). */
struct verdict destination_judge(const char *host, const char *dialled, uint16_t port, bool is_udp);
