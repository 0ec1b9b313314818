/*
 * The guest's resolver. It answers from the policy and the table of names. Nothing of a query goes
 * outside, except that a name which the policy could admit is put to the dialer.
 */
#pragma once

#include <netinet/in.h>

#include "gateway/flow.h"

void dns_answer_datagram(const struct sockaddr_in *guest, const struct sockaddr_in *server,
                         struct span message);
/* For a TCP flow to port 53, which has no upstream. */
struct relay *dns_relay_start(struct flow *flow);
