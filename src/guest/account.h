/*
 * The guest's users. The files that describe them are the workload's, and reading them can block,
 * so this is for the agent's children only. They end or exec soon, and free nothing.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

#define ACCOUNT_GROUPS_MAX 1024

struct account {
    const char *name;
    const char *home; /* absolute */
    const char *shell;
    uid_t uid;
    gid_t gid;
    size_t group_count;
    gid_t groups[ACCOUNT_GROUPS_MAX];
};

/*
 * `user` is USER or USER:GROUP, each a name or a number; empty means root. Root and numbers need no
 * entry in a file. A group that is given is the only one.
 */
int account_find(const char *user, struct account *account, struct error *error);

/* Appends /etc/passwd or /etc/group. A missing file is an empty one. */
int account_read_database(const char *path, struct buffer *content, struct error *error);

/* For good, ahead of an exec. */
int account_become(const struct account *account, struct error *error);
/*
 * Finds the user and takes its permissions, in place of any taken before, yet stays out of reach of
 * the user's signals.
 */
int account_act_as(const char *user, struct account *account, struct error *error);
/* After account_act_as: adds root's permissions. New files still belong to the user. */
int account_add_privileges(struct error *error);
