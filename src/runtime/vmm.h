/*
 * A running VMM, as its keeper sees it. The guest may have taken it over, so what it sends is
 * bounded in size and time. Every wait also drains its output and notices its death.
 */
#pragma once

#include "base/error.h"
#include "proto/jail.h"
#include "runtime/console.h"
#include "runtime/machine.h"
#include "runtime/reply.h"

#define VMM_CONTROL_SOCKET JAIL_RUN "/control"
#define VMM_CHANNEL_SOCKET JAIL_RUN "/channel"
#define VMM_TAIL_MAX KIB(4)

struct vmm {
    struct machine machine;
    int pidfd;
    int output;          /* its stdout and stderr, with the guest's console; -1 after the end */
    struct buffer tail;  /* the last of that */
    int control;         /* -1 until it is connected */
    struct buffer input; /* from `control` */
    int64_t deadline_ms; /* for the operation under way */
    struct last_words last_words;
};

/* These fail when the deadline passes or the VMM ends. The first waits for it to listen. */
int vmm_connect_control(struct vmm *vmm, struct error *error);
/* `fd` is a descriptor to pass, or -1. */
int vmm_send(struct vmm *vmm, struct span bytes, int fd, struct error *error);
/* The next well-formed reply, as `take` reads it. */
int vmm_receive(struct vmm *vmm, struct reply (*take)(struct span *input), struct reply *reply,
                struct error *error);

/* Returns whether there was any. */
bool vmm_read_output(struct vmm *vmm);
/* Says how a VM has ended, once the pidfd is readable or the guest has halted, and returns -1. */
int vmm_describe_end(struct vmm *vmm, struct error *error);
