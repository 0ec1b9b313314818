/* Whether there is room for another sandbox. These only look; the sandboxes are the ledger. */
#pragma once

#include "core/core.h"

/* Fails with ERROR_QUOTA. */
int admission_check_tenant(struct core *core, const char *tenant, struct shape shape,
                           struct error *error);
/* Fails with ERROR_CAPACITY. `other_memory_mib` is promised to VMs that are not sandboxes. */
int admission_check_host(struct core *core, struct shape shape, uint64_t other_memory_mib,
                         struct error *error);
