/* The names of header fields, as servers read them. No I/O; trusts nothing. */
#pragma once

#include "base/macro.h"

/* What a name, like any token of HTTP, may hold beside letters and digits. */
#define TOKEN_PUNCTUATION "!#$%&'*+-.^_`|~"

/*
 * Whether a server might take `name` for one of the lower-case `names`, which end with NULL. Some
 * read any punctuation as '-'. A final '*' stands for any rest.
 */
bool field_is_among(const char *name, const char *const *names);

/*
 * Whether it makes a CDN, a proxy or a framework serve another host or path than the one that was
 * judged. Such fields are for a site's own proxies to set, so no client misses them.
 */
bool field_reroutes(const char *name);

/* Clients do rely on these, and would do harm without them, so they are judged as methods. */
extern const char *const method_override_fields[];
