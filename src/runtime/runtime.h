/*
 * A runtime is one kind of VMM, as a table of operations. Nothing outside this folder asks which
 * one runs. There is no operation to stop a VM: the launcher ends its jail.
 */
#pragma once

#include "runtime/vmm.h"

#define VMM_VERSION_SIZE 64

/* A VMM as it is installed on this host. */
struct installation {
    char *program;
    char version[VMM_VERSION_SIZE];
    struct buffer files; /* paths of what else it loads, as a list of strings */
};

struct runtime {
    const char *name;
    /* Each jail gets its own copy of the program, so that no two VMMs share its pages. */
    bool copies_program;
    /* Its save needs KEEPER_FD_PROC. */
    bool needs_proc;

    /* These two run in the server. */
    int (*probe)(struct installation *installation, struct error *error);
    void (*command)(const struct machine *machine, struct buffer *arguments,
                    struct buffer *environment);

    /* The rest run in the keeper, inside the jail, and block until the VMM has answered. */
    int (*boot)(struct vmm *vmm, struct error *error);
    int (*restore)(struct vmm *vmm, struct error *error);
    int (*pause)(struct vmm *vmm, struct error *error);
    int (*resume)(struct vmm *vmm, struct error *error);
    /*
     * For a paused VM. Writes its devices to JAIL_NEW_STATE, and leaves in JAIL_CHANGES each page
     * that has changed since it was started. After a failure the VM can go on, and be saved again.
     */
    int (*save)(struct vmm *vmm, struct error *error);

    /* What to send first on each connection to VMM_CHANNEL_SOCKET, to reach the agent. */
    const char *channel_preamble;
};

extern const struct runtime runtime_firecracker;
extern const struct runtime runtime_qemu;

/* NULL if there is none of that name. */
const struct runtime *runtime_find(const char *name);

/* Finds `program` on PATH and reads the version that follows `prefix` in its --version. */
int installation_find(struct installation *installation, const char *program, const char *prefix,
                      struct error *error);
void installation_release(struct installation *installation);
