/*
 * One VM: its directory under vms/, its jail, and the requests that set it up. Its owner is a
 * sandbox, a pool or a base that is being built. Each step ends in a call, from the loop, to the
 * owner's next one, or else to on_failure, after which the owner must stop the VM.
 */
#pragma once

#include "base/id.h"
#include "core/guest.h"
#include "core/launcher.h"
#include "core/saved.h"

/* In its directory. */
#define VM_LOG "log"
#define VM_DISK "disk"
#define VM_CHANGES "changes"
#define VM_NEW_STATE "new-state"
#define VM_MEMORY "memory"
#define VM_STATE "state"
#define VM_SOCKET "keeper.sock"
#define VM_TOOLS "vmm"     /* for a runtime that wants its own copy */
#define VM_ORIGIN "origin" /* the delta that it was restored from, if any */

/* Above the keeper's own deadlines, which give the better message. */
#define VM_STEP_TIMEOUT_MS 360000

struct vm;

typedef void vm_step(struct vm *vm);
typedef void vm_failure(struct vm *vm, const struct error *error);

enum vm_start {
    VM_BUILD,   /* boots on the files of a base, and is saved into them */
    VM_BOOT,    /* on the disk that its directory has kept */
    VM_RESTORE, /* from a saved state, or without one from a base */
};

struct vm_source {
    enum vm_start start;
    json_t *blueprint;
    struct base *base;
    struct saved *saved;
    bool in_background; /* at low priority, until vm_promote */
    bool syncs_disk;    /* its copy of the disk is to become the only one */
};

struct vm {
    void *owner;
    vm_failure *on_failure;

    struct list node;
    struct core *core;
    char id[ID_SIZE];
    char *directory;
    char *socket_path;
    struct vm_source source; /* empty if adopted; it lets go of `saved` once that is copied */

    struct error failure; /* its code is 0 until on_failure is called */
    struct error refusal; /* of the last vm_try; its code is 0 after a success */

    vm_step *next;
    struct guest_stream *watch;
    struct guest_stream *request;
    int64_t request_deadline_ms;
    int unlinked_memory; /* a descriptor, while the directory is cleared */
    bool is_preparing;
    bool is_stopping;
    bool keeps_disk;
    bool has_standby_egress;     /* see egress_stand_by */
    uint64_t standby_host_files; /* egress_host_files at that time */
};

char *vm_directory(const char *id);
/* What the disk in that directory takes on the host's; 0 if there is none. */
uint64_t vm_disk_usage(const char *id);

/* `next` comes once the agent has answered. The VM takes its own references to the source. */
struct vm *vm_start(struct core *core, const char *id, const struct vm_source *source, void *owner,
                    vm_failure *on_failure, vm_step *next);
/* For a VM of an earlier server. Without `on_failure`, for remains that are only to be stopped. */
struct vm *vm_adopt(struct core *core, const char *id, void *owner, vm_failure *on_failure);

/* One step at a time. This one takes a request that is answered with OK. */
void vm_request(struct vm *vm, const struct message *request, vm_step *next);
/* The same for one that may fail and leave the VM unharmed. */
void vm_try(struct vm *vm, const struct message *request, uint64_t timeout_ms, vm_step *next);
void vm_set_clock(struct vm *vm, vm_step *next);
/* Sets the clock too, and gives the kernel randomness that no earlier restore has had. */
void vm_reseed(struct vm *vm, vm_step *next);
/* Sets the clock too, and makes a clone unlike every other. */
void vm_identify(struct vm *vm, vm_step *next);
/* As root, making directories as needed. */
void vm_write_file(struct vm *vm, const char *path, struct span content, bool append,
                   vm_step *next);
/* Runs a shell script as the release's user, for its effect on caches: it may fail. */
void vm_warm_up(struct vm *vm, const char *script, vm_step *next);

/* These two are apart from the steps, and have no timeout. Close them before the VM is stopped. */
struct guest_stream *vm_open_stream(struct vm *vm, const struct message *request,
                                    const struct guest_handler *handler, void *owner);
/* Runs an array of arguments with the release's user, variables and directory. `tag` may be NULL.
 */
struct guest_stream *vm_spawn(struct vm *vm, const json_t *arguments, const char *tag,
                              const struct guest_handler *handler, void *owner);

void vm_promote(struct vm *vm);
void vm_set_cpu_quota(struct vm *vm, uint32_t vcpu);

/* Abandons any step. `next`, or NULL, comes when no process or file is left; then `vm` is freed. */
void vm_stop(struct vm *vm, vm_step *next);
/* The same, but its disk stays, flushed. */
void vm_halt(struct vm *vm, vm_step *next);
/* Frees `vm`, which has no step under way, and leaves it running for the next server. */
void vm_detach(struct vm *vm);

/* vm_directory.c. These block, and run on any thread. */

int vm_prepare_directory(const struct vm *vm, struct error *error);
int vm_clear_directory(const struct vm *vm, struct error *error);
/* Leaves the directory as vm_halt would, with the disk of `saved`. */
int vm_unpack_disk(const char *id, const struct saved *saved, struct error *error);

/* vm_launch.c */

int vm_launch(struct vm *vm, launcher_callback *on_launched, struct error *error);
