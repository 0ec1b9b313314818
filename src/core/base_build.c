/*
 * Builds a base: make its files, boot, add our root, warm the caches, run the start command until
 * it is ready, let it settle, save, stop the VM, seal.
 */
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/program.h"
#include "core/alarm.h"
#include "core/authority.h"
#include "core/blueprint.h"
#include "core/job.h"
#include "core/manifest.h"
#include "core/startup.h"
#include "core/template.h"
#include "core/trust.h"
#include "core/vm.h"

/* What this reads lands in the snapshot's page cache, which all clones share. */
#define WARM_UP_SCRIPT "bash -lc 'ls; python3 -c \"import json, re\"' >/dev/null 2>&1"
/*
 * The guest's kernel frees what ended processes leave only after some timers and grace periods,
 * and announces nothing. What is undone at the save, every clone does again.
 */
#define SETTLE_MS 300

struct base_build {
    struct base *base;
    struct bundle *image; /* of a built-in template, which is pinned when it is first booted */
    struct vm *vm;        /* until it is asked to stop */
    struct startup *startup;
    struct alarm settled;
    struct error error; /* its code is 0 so far as all is well */
    size_t files_written;
    bool is_abandoned;
    int64_t started_ms;
};

static const char *template_name(const struct base *base)
{
    return blueprint_read(base->blueprint).template_name;
}

static int make_file(const struct base *base, const char *name, size_t size, struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/%s", base->directory, name);

    return file_make_empty(path, size, JAIL_WRITABLE_MODE, error);
}

/* Every clone copies what is written here, so it is kept small and in one place. */
static int format_disk(const struct base *base, struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/" BASE_DISK, base->directory);
    AUTO_BUFFER struct buffer output = {0};

    return PROGRAM_RUN(&output, error, "mke2fs", "-qF", "-t", "ext4", "-b", "4096", "-m", "0", "-O",
                       "sparse_super2,^resize_inode", "-E",
                       "lazy_itable_init,lazy_journal_init,packed_meta_blocks,num_backup_sb=0",
                       path);
}

static int make_files(void *context, struct error *error)
{
    const struct base_build *build = context;
    const struct base *base = build->base;

    if ((build->image && bundle_pin(build->image, error) < 0) ||
        tree_remove(base->directory, error) < 0 ||
        directory_make(base->directory, 0700, error) < 0 ||
        make_file(base, BASE_MEMORY, MIB(base->shape.memory_mib), error) < 0 ||
        make_file(base, BASE_STATE, 0, error) < 0 ||
        make_file(base, BASE_DISK, MIB(base->shape.disk_mib), error) < 0)
        return -1;
    return format_disk(base, error);
}

static int seal(const struct base *base, struct error *error)
{
    static const char *const files[] = {BASE_MEMORY, BASE_STATE, BASE_DISK};

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_FREE char *path = xprintf("%s/%s", base->directory, files[i]);
        if (chmod(path, JAIL_READABLE_MODE) < 0)
            return FAIL_ERRNO(error, "cannot protect %s", path);
    }
    if (directory_sync(base->directory, error) < 0)
        return -1;
    return manifest_write(base->directory, base->blueprint, error);
}

static int seal_or_remove(void *context, struct error *error)
{
    const struct base_build *build = context;

    *error = build->error;
    if (!error->code && seal(build->base, error) == 0)
        return 0;
    tree_remove(build->base->directory, &(struct error){0});
    return -1;
}

static void on_finished(void *context, const struct error *error)
{
    AUTO_FREE struct base_build *build = context;
    struct base *base = build->base;

    if (error) {
        build->error = *error;
        error_wrap(&build->error, "cannot boot the template '%s'", template_name(base));
    } else {
        log_info("saved the base %s after %.1f s", base->key,
                 (double)(clock_monotonic_ms() - build->started_ms) / 1000);
    }
    base_on_built(base, error ? &build->error : NULL);
}

static void finish(struct base_build *build)
{
    job_start(build->base->core, seal_or_remove, on_finished, build);
}

static void on_stopped(struct vm *vm)
{
    finish(vm->owner);
}

static void stop(struct vm *vm)
{
    struct base_build *build = vm->owner;

    startup_cancel(TAKE(build->startup));
    list_remove(&build->settled.node);
    vm_stop(TAKE(build->vm), on_stopped);
}

static void on_failure(struct vm *vm, const struct error *error)
{
    struct base_build *build = vm->owner;

    build->error = *error;
    stop(vm);
}

static void on_settled(struct alarm *alarm)
{
    const struct base_build *build = CONTAINER_OF(alarm, struct base_build, settled);

    vm_request(build->vm, &(struct message){MESSAGE_SAVE}, stop);
}

static void on_flushed(struct vm *vm)
{
    struct base_build *build = vm->owner;

    build->settled.ring = on_settled;
    alarm_set(vm->core, &build->settled, clock_wall_ms() + SETTLE_MS);
}

static void on_output(void *context, struct span bytes)
{
    const struct base_build *build = context;

    base_on_output(build->base, bytes);
}

static void on_ready(void *context, const struct error *error)
{
    struct base_build *build = context;

    build->startup = NULL;
    if (error)
        on_failure(build->vm, error);
    else
        vm_request(build->vm, &(struct message){MESSAGE_QUIESCE}, on_flushed);
}

static void on_warm(struct vm *vm)
{
    static const struct startup_handler handler = {on_output, on_ready};
    struct base_build *build = vm->owner;
    uint32_t timeout_s = blueprint_config(vm->source.blueprint).ready_timeout_s;

    build->startup = startup_begin(vm, timeout_s, &handler, build);
    if (!build->startup)
        on_ready(build, NULL);
}

static void warm_up(struct vm *vm)
{
    vm_warm_up(vm, WARM_UP_SCRIPT, on_warm);
}

/* An image can name one that it does not hold. */
static void make_workdir(struct vm *vm)
{
    const char *workdir = blueprint_config(vm->source.blueprint).workdir;

    vm_request(
        vm,
        &(struct message){
            MESSAGE_FILE_MKDIR,
            .file = {.path = *workdir ? workdir : "/", .mode = FILE_MODE_DEFAULT, .parents = true},
        },
        warm_up);
}

static void write_next_file(struct vm *vm)
{
    struct base_build *build = vm->owner;
    struct guest_file files[GUEST_FILES_COUNT];

    if (build->files_written == GUEST_FILES_COUNT) {
        make_workdir(vm);
        return;
    }
    trust_guest_files(authority_root_pem(vm->core), files);

    const struct guest_file *file = &files[build->files_written++];
    vm_write_file(vm, file->path, span_of_text(file->content), file->append, write_next_file);
}

/* An image may have a link here, to a file that only its own init system would make. */
static void on_booted(struct vm *vm)
{
    vm_try(vm, &(struct message){MESSAGE_FILE_REMOVE, .file.path = GUEST_RESOLVER_PATH},
           GUEST_REPLY_TIMEOUT_MS, write_next_file);
}

static void note_abandonment(struct base_build *build)
{
    error_set(&build->error, ERROR_UNAVAILABLE, "the server is stopping");
}

static void on_files_made(void *context, const struct error *error)
{
    struct base_build *build = context;
    struct base *base = build->base;
    char id[ID_SIZE];

    if (error)
        build->error = *error;
    if (build->is_abandoned)
        note_abandonment(build);
    if (build->error.code) {
        finish(build);
        return;
    }
    id_generate(id, VM_ID_PREFIX);
    build->vm = vm_start(base->core, id, &(struct vm_source){VM_BUILD, base->blueprint, base},
                         build, on_failure, on_booted);
}

struct base_build *base_build_start(struct base *base)
{
    struct base_build *build = NEW(struct base_build);

    log_info("booting the template '%s' once, with %u vCPU, %u MiB of memory and %u MiB of disk",
             template_name(base), base->shape.vcpu, base->shape.memory_mib, base->shape.disk_mib);
    build->base = base;
    list_init(&build->settled.node);
    if (base->release && base->release->template)
        build->image = base->release->template->files;
    build->started_ms = clock_monotonic_ms();
    job_start(base->core, make_files, on_files_made, build);
    return build;
}

void base_build_abandon(struct base_build *build)
{
    build->is_abandoned = true;
    if (build->vm) {
        note_abandonment(build);
        stop(build->vm);
    }
}
