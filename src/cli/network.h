/* Makes a network policy from --policy and --allow. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define POLICY_FILE_MAX MIB(1)

/* Sets *policy, which the caller owns, to the normal form of the file's. */
int network_read_policy(const char *path, json_t **policy, struct error *error);
/*
 * Adds what `text` names to *policy, which may be NULL: a name, a wildcard, an address or a range,
 * each with an optional port; a URL; or "*".
 */
int network_allow(const char *text, json_t **policy, struct error *error);
