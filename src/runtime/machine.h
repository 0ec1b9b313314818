/* What a VM is made of, whichever VMM runs it. The server hands it to a keeper as arguments. */
#pragma once

#include "base/buffer.h"
#include "base/shape.h"

/* Per sandbox and per second. 0 is no limit. */
struct rate_limits {
    uint32_t disk_mib;
    uint32_t disk_operations;
    uint32_t network_mib; /* in each direction */
};

#define RATE_LIMITS_DEFAULT                                                                        \
    ((struct rate_limits){.disk_mib = 1024, .disk_operations = 50000, .network_mib = 256})

struct machine {
    struct shape shape;
    struct rate_limits rates;
    bool kvm;
    bool restore; /* from a snapshot, instead of booting */
};

/*
 * Rises with any change to a runtime's devices or kernel arguments. Saved states depend on those,
 * so a runtime must go on describing each earlier machine too.
 */
#define MACHINE_VERSION 1

#define GUEST_PAGE_SIZE KIB(4)
#define GUEST_MAC "02:00:a9:fe:00:15"
/* A guest that panics or reboots ends its VMM. */
#define GUEST_KERNEL_ARGUMENTS "rdinit=/airlock-agent console=ttyS0 quiet panic=-1"

void machine_to_arguments(const struct machine *machine, struct buffer *arguments);
/* `arguments` ends with NULL. */
MUST_CHECK bool machine_from_arguments(char *const *arguments, struct machine *machine);
