/*
 * The commands that the agent has started: their input, output and end, and their records
 * afterwards. Requests follow a process as its waiters, and are woken whenever it changes.
 */
#pragma once

#include <sys/types.h>

#include "guest/journal.h"
#include "guest/loop.h"
#include "proto/channel.h"

#define PROCESSES_RUNNING_MAX 1024
#define PROCESS_RECORDS_MAX 4096
#define PROCESS_RECORD_MS SECONDS_IN_MS(15 * 60)
/* Past this, the descriptions of ended processes make room, oldest first. */
#define DESCRIPTIONS_SIZE_MAX MIB(8)

/* What a process was started with. It is kept here, so that it travels with the guest's memory. */
struct description {
    char *user;
    char *cwd;
    char *tag;
    uint32_t argument_count;
    size_t strings_size;
    uint8_t strings[]; /* the arguments and the listed variables */
};

struct output {
    struct watch watch;
    struct process *process;
    bool is_stderr;
    size_t remaining; /* how much may still be the process's own; unlimited until it exits */
};

struct process {
    struct list node;
    struct list waiters;
    char id[PROCESS_ID_MAX + 1];
    pid_t pid;
    uint64_t tree;                   /* rises from one process to the next */
    struct description *description; /* may be NULL after the exit */

    struct watch report;   /* open until the child has come as far as exec */
    struct error *failure; /* why it never did */
    struct watch deadline;
    bool timed_out;

    bool is_terminal;
    int terminal;
    struct watch input;
    struct list writers; /* of struct process_waiter: INPUTs that take turns, in order */
    struct buffer pending_input;
    bool input_ends;      /* after the pending input */
    bool input_is_midway; /* through a line */
    struct output outputs[2];
    struct journal journal;

    uint32_t status; /* 0 while it runs; the rest is as in PROCESS */
    uint32_t code;
    uint32_t signal;
    int64_t ended_ms;
    int64_t expires_ms; /* monotonic */
};

struct process_waiter {
    struct list node;
    struct stream *stream;
};

void processes_init(void);
/* Of struct process, by `node`. */
const struct list *processes_running(void);
/* Takes note of a reaped child. False if it was no command's first process. */
bool processes_on_exit(pid_t pid, int wait_status);

/* A process stays valid for as long as it has a waiter, and otherwise until the next call here. */
struct process *process_find(const char *id);
struct process *process_select(const struct process_selector *selector, bool may_have_ended,
                               struct error *error);
struct process *process_start(const struct message *request, struct span strings,
                              struct error *error);
int process_signal(struct process *process, uint32_t number, bool whole_tree, struct error *error);

/* Tells the waiters that something has changed. */
void process_wake(struct process *process);
