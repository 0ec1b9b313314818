/*
 * Host names, and patterns that match them. Text comes from guests and clients. Everything here is
 * compared in its normal form: lower case, without a final dot.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

#define HOST_NAME_LENGTH_MAX 253
#define HOST_SIZE 256 /* holds a name, an address or a pattern */

enum host_kind {
    HOST_INVALID,
    HOST_NAME,
    HOST_ADDRESS,
};

/*
 * For a host that a guest names in a query, an SNI or an authority (without the port). IPv6 may be
 * in brackets, which are dropped. A name may have a single label, and underscores. Text whose last
 * label is a number (2130706433, 0x7f.1, 0177.0.0.1) is never a name, nor in that form an address.
 */
enum host_kind host_normalize(struct span text, char host[HOST_SIZE]);

/*
 * For a host that a user names in a rule or for a secret: a name of two labels or more, or "*." and
 * such a name. White space around it is dropped. ERROR_INVALID quotes the text and gives the cause.
 */
int host_pattern_parse(const char *text, char pattern[HOST_SIZE], struct error *error);
/* "*.example.com" matches at any depth, but not example.com. */
bool host_pattern_matches(const char *pattern, const char *host);
