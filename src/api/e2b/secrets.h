/* E2B's secrets are the tenant's own, under other names for their ids. */
#pragma once

#include "core/secret.h"

/*
 * `reference` is "sec_" and an id, or a name. E2B keeps names in lower case, so that spelling is
 * tried after the one given. Fails with ERROR_NOT_FOUND. The caller releases `record`.
 */
int e2b_secret_get(struct core *core, const char *tenant, const char *reference,
                   struct secret_record *record, struct error *error);
