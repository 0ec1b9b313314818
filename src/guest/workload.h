/*
 * The cgroups that hold everything users run, and leave the agent room to answer. Each command gets
 * a tree, a cgroup of its own that none of its descendants leaves by accident.
 */
#pragma once

#include <sys/types.h>

#include "guest/exchange.h"

int workload_init(struct error *error);

/* As fork, with the child in a new tree, whose number is stored. */
pid_t tree_fork(uint64_t *tree, struct error *error);
/* Sends SIGKILL to all of it, however fast it forks. Harmless if the tree is gone. */
void tree_kill(uint64_t tree);
/* Removes the tree: now, or in a later trees_collect if background processes live on in it. */
void tree_abandon(uint64_t tree);
void trees_collect(void);

request_handler handle_get_usage;
