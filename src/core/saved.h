/*
 * Saved states: a VM's memory, devices and disk at one moment, as a directory under states/ that
 * never changes. It depends on its base and on no other state. Records name the states that they
 * need, and a state goes when its last user does.
 */
#pragma once

#include "core/base.h"
#include "store/operations.h"

#define STATES_DIRECTORY "states"
#define SAVED_ID_PREFIX "state_"
#define SAVED_FORMAT 1
#define SAVED_DISK "disk"
#define SAVED_DEVICES "state"
#define SAVED_DELTA "memory.delta"

struct saved {
    struct list node; /* in core->states */
    struct core *core;
    char id[ID_SIZE];
    char tenant[TENANT_NAME_SIZE];
    char *directory;
    json_t *blueprint;
    struct base *base; /* NULL if the blueprint names none, or if it is lost */
    /* Otherwise it only carries a fork across: it has no manifest, and is never flushed. */
    bool is_sealed;
    uint64_t size; /* on disk */
    size_t users;
};

/* These three add a reference. The first is for a state that a record names, whole or not. */
struct saved *saved_get(struct core *core, const char *id, const char *tenant, json_t *blueprint);
/* Its directory is yet to be written. */
struct saved *saved_new(struct core *core, const char *tenant, json_t *blueprint, bool is_sealed);
struct saved *saved_hold(struct saved *saved);
/* Both are harmless on NULL. The record that named it must be gone for good, power cut or not. */
void saved_release(struct saved *saved);

/* Sets `size`, once it has been written. */
void saved_measure(struct saved *saved);
/* Whether this host could restore it, without reading it. */
int saved_check_host(const struct saved *saved, struct error *error);
/* At the start, when all records have been read: removes the directories that none names. */
int states_collect(struct core *core, struct error *error);

/* saved_files.c. These block, and run on any thread. */

/* While the VM is paused. If it is never to run again, its disk is taken instead of copied. */
int saved_capture_disk(const struct saved *saved, const char *vm_directory, bool takes_disk,
                       struct error *error);
/* The VM may run meanwhile. A sealed state then survives a power cut. */
int saved_complete(const struct saved *saved, const char *vm_directory, struct error *error);
/* Gives a VM's new directory a copy of the disk, checked if the manifest still allows it. */
int saved_copy_disk(const struct saved *saved, const char *vm_directory, struct error *error);
/* One file, or with NULL all. Fails with the reason `state_damaged`. */
int saved_verify(const struct saved *saved, const char *only, struct error *error);
