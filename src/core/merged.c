#include "core/merged.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "core/blueprint.h"
#include "core/delta_file.h"
#include "core/job.h"
#include "proto/jail.h"

#define MERGED_DIRECTORY "merged"
/* Limits on the files that no VM uses. */
#define UNUSED_BYTES_MAX MIB(2048)
#define UNUSED_SECONDS_MAX 600

static char *path_of(const struct saved *saved)
{
    return xprintf(MERGED_DIRECTORY "/%s", saved->id);
}

/* Hidden from trimming. To whoever takes the state's lock it is absent, or the base's memory. */
static char *partial_path_of(const struct saved *saved)
{
    return xprintf(MERGED_DIRECTORY "/.%s", saved->id);
}

static uint64_t memory_size(const struct saved *saved)
{
    return MIB(blueprint_read(saved->blueprint).shape.memory_mib);
}

/* Of many VMs that start at once, one merges and the rest wait for it. */
static int lock_state(const struct saved *saved, struct error *error)
{
    AUTO_CLOSE int lock = open(saved->directory, O_DIRECTORY | O_CLOEXEC);

    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return FAIL_ERRNO(error, "cannot lock %s", saved->directory);
    return fd_take(&lock);
}

static int copy_base(const struct saved *saved, const char *path, struct error *error)
{
    if (access(path, F_OK) == 0)
        return 0;
    if (!saved->base)
        return file_make_empty(path, memory_size(saved), 0600, error);

    AUTO_FREE char *base = xprintf("%s/" BASE_MEMORY, saved->base->directory);
    return file_copy(base, path, 0600, error);
}

static int merge(const struct saved *saved, const char *path, struct error *error)
{
    AUTO_FREE char *delta_path = xprintf("%s/" SAVED_DELTA, saved->directory);

    if (copy_base(saved, path, error) < 0)
        return -1;

    AUTO_CLOSE int delta = open(delta_path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int memory = open(path, O_WRONLY | O_CLOEXEC);
    if (delta < 0 || memory < 0 || fchmod(memory, JAIL_READABLE_MODE) < 0)
        return FAIL_ERRNO(error, "cannot merge %s", delta_path);
    return delta_file_apply(delta, memory, memory_size(saved), error);
}

int merged_link(const struct saved *saved, const char *path, struct error *error)
{
    AUTO_FREE char *cached = path_of(saved);
    AUTO_FREE char *partial = partial_path_of(saved);
    AUTO_CLOSE int lock = lock_state(saved, error);

    if (lock < 0)
        return -1;
    if ((path ? link(cached, path) : access(cached, F_OK)) == 0)
        return 0;

    int result = merge(saved, partial, error);
    if (result == 0 && path)
        result = file_link(partial, path, error);
    if (result < 0 || rename(partial, cached) < 0)
        unlink(partial);
    return result;
}

void merged_forget(const struct saved *saved)
{
    AUTO_FREE char *cached = path_of(saved);
    AUTO_FREE char *partial = partial_path_of(saved);

    unlink(cached);
    unlink(partial);
}

int merged_reset(struct error *error)
{
    if (tree_remove(MERGED_DIRECTORY, error) < 0)
        return -1;
    return directory_make(MERGED_DIRECTORY, 0700, error);
}

/* A file's ctime is when it was made, or when a VM last took or dropped a link to it. */
static bool is_worth_keeping(void *context, const char *path)
{
    uint64_t *room = context;
    uint64_t size = file_usage(path);
    struct stat status;

    if (stat(path, &status) < 0 || status.st_nlink > 1)
        return true;
    if (size > *room || time(NULL) - status.st_ctime > UNUSED_SECONDS_MAX)
        return false;
    *room -= size;
    return true;
}

static void keep_at_most(uint64_t room)
{
    trees_remove_unless(MERGED_DIRECTORY "/*", is_worth_keeping, &room);
}

void merged_drop_unused(void)
{
    keep_at_most(0);
}

static bool is_disk_short(uint64_t wanted)
{
    return disk_room(".") < wanted + UNUSED_BYTES_MAX;
}

static int trim(UNUSED void *context, UNUSED struct error *error)
{
    keep_at_most(is_disk_short(0) ? 0 : UNUSED_BYTES_MAX);
    return 0;
}

static int prepare(void *context, struct error *error)
{
    const struct saved *saved = context;

    if (is_disk_short(memory_size(saved)))
        return 0;
    return merged_link(saved, NULL, error) < 0 ? -1 : trim(NULL, error);
}

static int begin(void *context, struct error *error)
{
    const struct saved *saved = context;
    AUTO_FREE char *cached = path_of(saved);
    AUTO_FREE char *partial = partial_path_of(saved);

    if (is_disk_short(memory_size(saved)))
        return 0;
    if (directory_make(saved->directory, 0700, error) < 0)
        return -1;

    AUTO_CLOSE int lock = lock_state(saved, error);
    if (lock < 0)
        return -1;
    return access(cached, F_OK) == 0 ? 0 : copy_base(saved, partial, error);
}

static void on_done(void *saved, const struct error *error)
{
    if (error)
        log_warning("%s", error->message);
    saved_release(saved);
}

void merged_prepare(struct saved *saved)
{
    job_start_for(saved->core, saved->tenant, prepare, on_done, saved_hold(saved));
}

void merged_begin(struct saved *saved)
{
    job_start_for(saved->core, saved->tenant, begin, on_done, saved_hold(saved));
}

void merged_trim(struct core *core)
{
    job_start(core, trim, on_done, NULL);
}
