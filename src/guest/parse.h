/* The text that the agent reads, some of which the workload can write. No I/O happens here. */
#pragma once

#include <sys/types.h>

#include "base/span.h"

/* The spans point into the file. */
struct passwd_entry {
    struct span name;
    uid_t uid;
    gid_t gid;
    struct span home;
    struct span shell;
};

/* Finds `user` in /etc/passwd by name, or else by number. Malformed lines are skipped. */
MUST_CHECK bool parse_passwd(struct span file, const char *user, struct passwd_entry *entry);
/* Finds `group` in /etc/group by name, or else takes it as a number. */
MUST_CHECK bool parse_group(struct span file, const char *group, gid_t *gid);
/* The user's own group, then those of /etc/group that list it. Returns how many were stored. */
size_t parse_groups(struct span file, const struct passwd_entry *user, gid_t *groups, size_t limit);

/* The first name that /etc/passwd or /etc/group has for a number. */
MUST_CHECK bool parse_name_of(struct span file, uint32_t id, struct span *name);

/* The number after `label` on the line that starts with it, as in /proc/meminfo and cpu.stat. */
MUST_CHECK bool parse_counter(struct span file, const char *label, uint64_t *value);

/*
 * Makes `path` absolute, starting at `home` if it is relative, without "." and needless slashes.
 * ".." stays, since only the file system knows where it leads. False if the result does not fit.
 */
MUST_CHECK bool parse_path(const char *home, const char *path, char *absolute, size_t size);
