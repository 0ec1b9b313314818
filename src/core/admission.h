/* Whether there is room for another sandbox. These only look; the sandboxes are the ledger. */
#pragma once

#include "core/base.h"

/* What `count` new sandboxes ask for. */
struct quota quota_of_shape(struct shape shape, uint64_t count);

/* Fails with ERROR_QUOTA, or as admission_check_host does. */
int admission_check(struct core *core, const char *tenant, struct quota wanted,
                    struct error *error);
/* The same for what needs `base`. Only one more base is refused because of those that are held. */
int admission_check_for_base(const struct base *base, const char *tenant, struct quota wanted,
                             struct error *error);
/* Fails with ERROR_CAPACITY. `other_memory_mib` is promised to VMs that are not sandboxes. */
int admission_check_host(struct core *core, struct quota wanted, uint64_t other_memory_mib,
                         struct error *error);
/* Fails with ERROR_QUOTA if what the tenant stores has taken it past its quota of disk. */
int admission_check_stored(struct core *core, const char *tenant, struct error *error);
/* Fails with ERROR_DISK_FULL rather than let a save take the room that running sandboxes need. */
int admission_check_save(struct error *error);
