/*
 * One VM: its directory under vms/, its jail, and the requests that set it up. Its owner is a
 * sandbox, a pool or a base that is being built. Each step ends in a call, from the loop, to the
 * owner's next one, or else to on_failure, after which the owner must stop the VM.
 */
#pragma once

#include "base/id.h"
#include "core/base.h"
#include "core/guest.h"
#include "core/launcher.h"

struct vm;

typedef void vm_step(struct vm *vm);
typedef void vm_failure(struct vm *vm, const struct error *error);

enum vm_start {
    VM_BOOT, /* on the files of a base that is being built */
    VM_RESTORE,
    VM_RESTORE_IN_BACKGROUND, /* at low priority, until vm_promote */
};

struct vm {
    void *owner;
    vm_failure *on_failure;

    struct list node;
    struct core *core;
    char id[ID_SIZE];
    char *directory;
    char *socket_path;
    struct base *base; /* NULL if adopted */
    enum vm_start start;

    vm_step *next;
    struct guest_stream *watch;
    struct guest_stream *request;
    uv_work_t work;
    struct error work_error; /* its code is 0 after a success */
    bool is_preparing;
    bool is_stopping;
};

/* `next` comes once the agent has answered. The VM holds a reference to `base`. */
struct vm *vm_start(struct base *base, const char *id, enum vm_start start, void *owner,
                    vm_failure *on_failure, vm_step *next);
/* For a VM of an earlier server. Without `on_failure`, for remains that are only to be stopped. */
struct vm *vm_adopt(struct core *core, const char *id, void *owner, vm_failure *on_failure);

/* One step at a time. This one takes a request that is answered with OK. */
void vm_request(struct vm *vm, const struct message *request, vm_step *next);
void vm_set_clock(struct vm *vm, vm_step *next);
/* Sets the clock too, and makes a clone unlike every other. */
void vm_identify(struct vm *vm, vm_step *next);
/* As root, making directories as needed. */
void vm_write_file(struct vm *vm, const char *path, struct span content, bool append,
                   vm_step *next);
/* Runs a shell script as the template's user, for its effect on caches: it may fail. */
void vm_warm_up(struct vm *vm, const char *script, vm_step *next);

void vm_promote(struct vm *vm);
void vm_set_cpu_quota(struct vm *vm, uint32_t vcpu);

/* Abandons any step. `next`, or NULL, comes when no process or file is left; then `vm` is freed. */
void vm_stop(struct vm *vm, vm_step *next);
/* Frees `vm`, which has no step under way, and leaves it running for the next server. */
void vm_detach(struct vm *vm);

/* vm_launch.c: the parts that know what goes into a jail. */

#define VM_LOG "log"

/* Blocks, on any thread. */
int vm_prepare_directory(const struct vm *vm, struct error *error);
int vm_launch(struct vm *vm, launcher_callback *on_launched, struct error *error);
