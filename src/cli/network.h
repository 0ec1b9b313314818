/* Makes a network policy from --policy and --allow, or from --egress-ceiling. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define POLICY_FILE_MAX MIB(1)

/* Sets *policy, which the caller owns, to the normal form of the file's. */
int network_read_policy(const char *path, json_t **policy, struct error *error);
/* The same for an operator's ceiling, in which an unknown member is an error. */
int network_read_ceiling(const char *path, json_t **ceiling, struct error *error);
/*
 * Adds what `text` names to *policy, which may be NULL: a name, a wildcard, an address or a range,
 * each with an optional port; a URL; or "*".
 */
int network_allow(const char *text, json_t **policy, struct error *error);
