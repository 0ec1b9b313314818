/* Hashes and base64, from OpenSSL. Not for the agent, the keeper or the launcher. */
#pragma once

#include "base/buffer.h"

#define SHA256_HEX_SIZE 65

void sha256_hex(char hex[SHA256_HEX_SIZE], struct span bytes);

/* Standard, padded base64. Both append to `to`; a failed decode appends nothing. */
void base64_encode(struct buffer *to, struct span bytes);
MUST_CHECK bool base64_decode(struct buffer *to, struct span text);
