/* Whether there is room for another sandbox. These only look; the sandboxes are the ledger. */
#pragma once

#include "core/core.h"

/* What `count` new sandboxes ask for. */
struct quota quota_of_shape(struct shape shape, uint64_t count);

/* Fails with ERROR_QUOTA, or as admission_check_host does. */
int admission_check(struct core *core, const char *tenant, struct quota wanted,
                    struct error *error);
/* The same for a sandbox at rest. It adds no base, so those that are needed already do not count.
 */
int admission_check_return(struct core *core, const char *tenant, struct quota wanted,
                           struct error *error);
/* Fails with ERROR_CAPACITY. `other_memory_mib` is promised to VMs that are not sandboxes. */
int admission_check_host(struct core *core, struct quota wanted, uint64_t other_memory_mib,
                         struct error *error);
/* Fails with ERROR_QUOTA if what the tenant stores has taken it past its quota of disk. */
int admission_check_stored(struct core *core, const char *tenant, struct error *error);
/* Fails with ERROR_DISK_FULL rather than let a save take the room that running sandboxes need. */
int admission_check_save(struct error *error);
