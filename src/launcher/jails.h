/* The jails of one data directory. They outlive the launcher, and the next one finds them again. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/id.h"
#include "base/list.h"
#include "proto/launch.h"

#define JAILS_MAX 8192

struct jail {
    struct list node;
    char id[ID_SIZE];
    pid_t pid; /* the keeper's, and the process group of the whole jail */
    int pidfd; /* readable once every process in the jail is gone */
    bool stop_requested;
    uint32_t stop_serial;
};

struct jails {
    struct list all;
    int epoll;  /* each jail's pidfd is in it, with the jail as its data */
    int cgroup; /* the parent of their cgroups, or -1 */
    struct error cgroup_problem;
    struct buffer vmm_filter;
};

int jails_open(struct jails *jails, int epoll, struct error *error);
struct jail *jails_find(struct jails *jails, const char *id);

/* Returns once the jail's first process exists. What fails after that goes to `log`. */
int jail_start(struct jails *jails, const struct launch_message *request, int listener, int log,
               struct error *error);
int jail_promote(struct jails *jails, struct jail *jail, struct error *error);
void jail_kill(struct jail *jail);
/* For a jail whose processes are gone. */
void jail_forget(struct jails *jails, struct jail *jail);
