/* The size of a VM. */
#pragma once

#include "base/macro.h"

struct shape {
    uint32_t vcpu;
    uint32_t memory_mib;
    uint32_t disk_mib;
};

#define SHAPE_DEFAULT ((struct shape){.vcpu = 1, .memory_mib = 1024, .disk_mib = 8192})
#define SHAPE_MIN ((struct shape){.vcpu = 1, .memory_mib = 512, .disk_mib = 1})
#define SHAPE_MAX ((struct shape){.vcpu = 32, .memory_mib = 8192, .disk_mib = 131072})

static inline bool shape_equal(struct shape a, struct shape b)
{
    return a.vcpu == b.vcpu && a.memory_mib == b.memory_mib && a.disk_mib == b.disk_mib;
}

/* Takes each member that is 0 from `defaults`. */
static inline struct shape shape_or(struct shape shape, struct shape defaults)
{
    return (struct shape){
        .vcpu = shape.vcpu ? shape.vcpu : defaults.vcpu,
        .memory_mib = shape.memory_mib ? shape.memory_mib : defaults.memory_mib,
        .disk_mib = shape.disk_mib ? shape.disk_mib : defaults.disk_mib,
    };
}
