/* The jails of one data directory. They outlive the launcher, and the next one finds them again. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/id.h"
#include "base/list.h"
#include "launcher/record.h"
#include "proto/launch.h"

#define JAILS_MAX 16384

struct jail {
    struct list node;
    char id[ID_SIZE];
    enum role role;
    pid_t pid; /* of its first process, and the process group of them all */
    int pidfd; /* readable once every process in the jail is gone */
};

struct jails {
    struct list all;
    int epoll;  /* each jail's pidfd is in it, with the jail as its data */
    int cgroup; /* the parent of their cgroups, or -1 */
    struct error cgroup_problem;
    struct buffer vmm_filter;
};

int jails_open(struct jails *jails, int epoll, struct error *error);
struct jail *jails_find(struct jails *jails, const char *id, enum role role);
/* Kills the VM's jails from that role on, and returns whether any of them is still there. */
bool jails_kill(struct jails *jails, const char *id, enum role first);

/*
 * `fds` are the request's. Returns once the jail's first process exists; what fails after that goes
 * to its log.
 */
int jail_start(struct jails *jails, const struct launch_message *request, const int *fds,
               struct error *error);
int jail_promote(struct jails *jails, struct jail *jail, struct error *error);
/* For a jail whose processes are gone. */
void jail_forget(struct jails *jails, struct jail *jail);
