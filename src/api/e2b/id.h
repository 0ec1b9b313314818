/* E2B's spelling of ids, and of the hosts that hold them. No I/O; trusts nothing. */
#pragma once

#include "base/id.h"

/* An E2B id is the 32 hex digits of the native one's UUID, so that it fits into a host name. */
#define E2B_ID_DIGITS ID_DIGITS
#define E2B_ID_SIZE (E2B_ID_DIGITS + 1)

void e2b_id_of(const char *native_id, char id[E2B_ID_SIZE]);
/* `prefix` is the native one, such as SANDBOX_ID_PREFIX. Letters may be in either case. */
MUST_CHECK bool e2b_id_parse(const char *id, const char *prefix, char native_id[ID_SIZE]);

MUST_CHECK bool e2b_port_parse(const char *text, uint16_t *port);
/* Whether a Host reads as "<port>-<id>", alone or under any domain. Port 0 stands for a bad one. */
MUST_CHECK bool e2b_host_parse(const char *host, uint16_t *port, char id[E2B_ID_SIZE]);
