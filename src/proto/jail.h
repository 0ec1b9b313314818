/*
 * What a jail looks like from inside. Snapshots record these paths and names, so they are the same
 * in every jail and never change.
 */
#pragma once

/* Read-only: each program with its libraries and firmware. */
#define JAIL_VMM_TOOLS "/vmm"
#define JAIL_KEEPER_TOOLS "/keeper"
#define JAIL_PROGRAM "program"
/* Small and writable: the VMM's sockets. */
#define JAIL_RUN "/run"

#define JAIL_KERNEL "/vm/kernel"
#define JAIL_INITRAMFS "/vm/initramfs"
#define JAIL_MODULES "/vm/modules"
#define JAIL_IMAGE "/vm/image"
#define JAIL_DISK "/vm/disk"
/* What a VM starts from, both read-only. For a boot the memory is empty and there is no state. */
#define JAIL_MEMORY "/vm/memory"
#define JAIL_STATE "/vm/state"
/* What a save writes. The first is as large as the memory, with holes where that has not changed.
 */
#define JAIL_CHANGES "/vm/changes"
#define JAIL_NEW_STATE "/vm/new-state"

#define JAIL_TAP "tap0"
/* Its two ends. Every guest has the same address, so a clone needs no renumbering. */
#define GUEST_ADDRESS "169.254.0.21"
#define GATEWAY_ADDRESS "169.254.0.22"
#define AGENT_VSOCK_PORT 1024

/* The keeper is the jail's first process and the VMM's parent. It starts with these open. */
enum {
    KEEPER_FD_LISTENER = 3,
    KEEPER_FD_VMM_OUTPUT = 4,
    KEEPER_FD_VMM_PID = 5,
    KEEPER_FD_PROC = 6, /* if asked for: a /proc of the jail's own that is mounted nowhere */
};

/* The VMM, as its keeper sees it. */
#define JAIL_VMM_PID 2
#define JAIL_VMM_PROC "2"

/*
 * A root launcher runs each jail as this plus the keeper's pid, which no other jail on the host can
 * have, whichever launcher made it. The range lies above those that systemd and shadow hand out.
 * No process has pid 0, so the base itself is free for the server.
 */
#define JAIL_UID_BASE 0x70000000U

/* A jail's uid owns no file. These modes are safe because no other user can reach the files. */
#define JAIL_WRITABLE_MODE 0666
#define JAIL_READABLE_MODE 0444
#define JAIL_PROGRAM_MODE 0555
