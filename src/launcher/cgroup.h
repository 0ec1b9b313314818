/* cgroup v2 limits on each jail's CPU, memory and tasks, where the host offers them. */
#pragma once

#include "base/error.h"

/* The keeper, 32 vCPUs, and QEMU's pool of 64 I/O threads, with room to spare. */
#define JAIL_TASKS_MAX 128

/*
 * Opens the cgroup that jails go under, with its controllers enabled: our own if only we and our
 * parent are in it, as under systemd with Delegate=yes, or else, for root, "airlock" at the top.
 */
int cgroup_open_parent(struct error *error);

/* Returns the new cgroup's directory. */
int cgroup_create(int parent, const char *id, uint32_t vcpu, uint32_t memory_mib,
                  struct error *error);
int cgroup_set_cpu(int parent, const char *id, uint32_t vcpu, struct error *error);
/* A background jail yields the CPU to all the others. */
int cgroup_set_background(int parent, const char *id, bool background, struct error *error);
void cgroup_remove(int parent, const char *id);
