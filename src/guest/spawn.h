/*
 * Starting a command. The agent only makes descriptors and forks. All that touches the workload's
 * files, and so may block, happens in the child: finding the user, the directory and the program.
 */
#pragma once

#include <sys/types.h>

#include "proto/message.h"

/* The agent's ends of a child's descriptors: non-blocking, and -1 where there is none. */
struct spawned {
    pid_t pid;
    uint64_t tree;
    int input;
    int output;
    int errors;   /* none with a terminal */
    int terminal; /* the child's side; while it is held, the master reports no hang-up */
    int report;   /* yields a `struct error`, or its end once the child has come as far as exec */
};

/* `strings` holds the arguments and the environment, as SPAWN describes. */
int spawn(const struct message *request, struct span strings, struct spawned *spawned,
          struct error *error);

/* The part of `strings` that PROCESS reports. */
int spawn_listed_strings(const struct message *request, struct span strings, struct span *listed,
                         struct error *error);

int terminal_resize(int master, uint32_t columns, uint32_t rows, struct error *error);
