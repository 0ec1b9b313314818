/* Starting the core, taking over what earlier servers left, and stopping it. */
#include "core/core.h"

#include <glob.h>
#include <malloc.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "core/audit.h"
#include "core/authority.h"
#include "core/build.h"
#include "core/delta_file.h"
#include "core/job.h"
#include "core/key.h"
#include "core/lifecycle.h"
#include "core/merged.h"
#include "core/pool.h"
#include "core/reserve.h"
#include "core/secret.h"
#include "core/session.h"
#include "core/snapshot.h"
#include "core/template.h"
#include "core/terms.h"
#include "core/usage.h"

#define EXPIRY_INTERVAL_MS 60000
/* Well beyond the life of an idempotency key, which may lead to one. */
#define OPERATION_LIFETIME_MS (7 * IDEMPOTENCY_LIFETIME_MS)
/* Of operations, and as many idempotency keys. Past it the oldest go before their time. */
#define TENANT_RECORDS_MAX 200000

struct ready_waiter {
    struct base_waiter waiter;
    struct core *core;
};

int64_t core_next_ordinal(struct core *core)
{
    int64_t now_us = clock_wall_ns() / 1000;

    core->last_ordinal = GREATER(core->last_ordinal + 1, now_us);
    return core->last_ordinal;
}

const char *core_runtime_name(const struct core *core)
{
    return core->platform.choice.runtime->name;
}

const char *core_isolation_name(const struct core *core)
{
    return core->platform.choice.kvm ? "kvm" : "emulated";
}

void core_init(struct core *core, const struct core_config *config)
{
    *core = (struct core){
        .config = *config, .cached_templates = -1, .cached_interpreter = -1, .preparer.socket = -1};
    list_init(&core->templates);
    list_init(&core->releases);
    list_init(&core->images);
    list_init(&core->bases);
    list_init(&core->pools);
    list_init(&core->vms);
    list_init(&core->sandboxes);
    list_init(&core->usages);
    list_init(&core->states);
    list_init(&core->snapshots);
    list_init(&core->savers);
    list_init(&core->waiting_savers);
    list_init(&core->alarms);
    list_init(&core->unrecorded);
    list_init(&core->jobs);
    list_init(&core->deferred_jobs);
    list_init(&core->builds);
    list_init(&core->builders);
    list_init(&core->uploads);
    list_init(&core->blobs);
    list_init(&core->maintenance.absentees);
    sessions_init(core);
    jobs_init();
    /* malloc_trim cannot give back what a thread's own arena has left over from a save. */
    mallopt(M_ARENA_MAX, 1);
}

int core_gather(struct core *core, const char *cache, struct error *error)
{
    if (secrets_gather(core, error) < 0 ||
        platform_gather(&core->platform, cache, &core->config.upstream_roots, error) < 0)
        return -1;
    return templates_gather(core, cache, error);
}

static int pin(struct core *core, struct error *error)
{
    const struct template *base = template_find(core, "", TEMPLATE_BASE, error);

    if (!base || directory_make(PINNED_DIRECTORY, 0700, error) < 0 ||
        platform_pin(&core->platform, error) < 0)
        return -1;
    return bundle_pin(base->files, error);
}

static void load_sandbox(void *context, struct sandbox_record *record)
{
    struct core *core = context;

    core->last_ordinal = GREATER(core->last_ordinal, record->ordinal);
    sandbox_add(core, record);
}

static void load_operation(void *core, const struct operation_record *record)
{
    operation_inherit(core, record);
}

/* Pooled VMs and unfinished builds of an earlier server belong to no sandbox. */
static void stop_strays(struct core *core)
{
    glob_t found = {0};

    glob(VMS_DIRECTORY "/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *id = basename(found.gl_pathv[i]);

        if (id_is_valid(id, VM_ID_PREFIX) && !sandbox_lookup(core, id))
            vm_stop(vm_adopt(core, id, NULL, NULL), NULL);
    }
    globfree(&found);
}

static void delete_all_sandboxes(struct core *core)
{
    struct operation_record operation;
    struct error error;

    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        if (sandbox_act(sandbox, OPERATION_DELETE, NULL, NULL, &operation, &error) < 0)
            log_error("cannot delete %s: %s", sandbox->record.id, error.message);
    }
}

static int recover(struct core *core, struct error *error)
{
    if (directory_make(VMS_DIRECTORY, 0700, error) < 0 || delta_file_check_holes(error) < 0 ||
        templates_load(core, error) < 0 || bases_load(core, error) < 0 ||
        snapshots_load(core, error) < 0 || maintenance_load(core, error) < 0 ||
        store_load_sandboxes(core->store, load_sandbox, core, error) < 0 ||
        states_collect(core, error) < 0 ||
        store_load_unfinished_operations(core->store, load_operation, core, error) < 0)
        return -1;
    stop_strays(core);
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node)
        lifecycle_recover(sandbox);
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node)
        lifecycle_advance(sandbox);
    if (core->config.ephemeral)
        delete_all_sandboxes(core);
    return 0;
}

static void expire(uv_timer_t *timer)
{
    struct core *core = CONTAINER_OF(timer, struct core, expiry_timer);
    int64_t oldest_kept_ms = clock_wall_ms() - OPERATION_LIFETIME_MS;
    struct error error;

    if (store_delete_expired_idempotent(core->store, &error) < 0 ||
        store_purge_secrets(core->store, &error) < 0 ||
        store_delete_operations_before(core->store, oldest_kept_ms, &error) < 0 ||
        store_trim_tenants_idempotent(core->store, TENANT_RECORDS_MAX, &error) < 0 ||
        store_trim_tenants_operations(core->store, TENANT_RECORDS_MAX, &error) < 0)
        log_error("cannot expire records: %s", error.message);
    sessions_expire(core);
    audit_expire(core);
    operations_record_late(core);
    merged_trim(core);
    images_collect(core);
    reserve_replenish();
    malloc_trim(0);
    if (templates_gather_prepared(core, &error) < 0)
        log_error("%s", error.message);
}

static void announce(struct core *core, const struct error *error)
{
    core->ready = !error;
    if (!core->stopping)
        core->config.on_ready(core, error);
}

static void on_default_base_done(struct base_waiter *waiter, const struct error *error)
{
    AUTO_FREE struct ready_waiter *ready = CONTAINER_OF(waiter, struct ready_waiter, waiter);

    announce(ready->core, error);
}

static void await_default_base(struct core *core)
{
    if (core->default_base->state == BASE_READY) {
        announce(core, NULL);
        return;
    }

    struct ready_waiter *ready = NEW(struct ready_waiter);
    *ready = (struct ready_waiter){{.on_done = on_default_base_done}, core};
    base_wait(core->default_base, &ready->waiter);
}

int core_start(struct core *core, uv_loop_t *loop, int launcher, struct error *error)
{
    core->loop = loop;
    core->launcher = launcher_new(loop, launcher);
    uv_timer_init(loop, &core->refill_timer);
    uv_timer_init(loop, &core->expiry_timer);
    uv_timer_init(loop, &core->terms_timer);
    uv_timer_init(loop, &core->alarm_timer);
    uv_prepare_init(loop, &core->stop_check);

    reserve_draw();
    core->store = store_open(DATABASE_FILE, error);
    if (!core->store)
        return -1;
    audit_open(core);
    if (keys_bootstrap(core, error) < 0 || authority_open(core, error) < 0 ||
        secrets_open(core, error) < 0 || builds_open(error) < 0 || pin(core, error) < 0 ||
        recover(core, error) < 0)
        return -1;

    const struct release *base = template_resolve(core, "", TEMPLATE_BASE, error);
    if (!base)
        return -1;
    core->default_base = base_get(base, base->config.shape);
    if (pools_start(core, error) < 0)
        return -1;
    bases_collect(core);
    uv_timer_start(&core->expiry_timer, expire, 0, EXPIRY_INTERVAL_MS);
    terms_enforce(core);
    maintenance_continue(core);
    await_default_base(core);
    return 0;
}

static bool is_settled(struct core *core)
{
    if (!list_is_empty(&core->builders) || !launcher_is_idle(core->launcher) ||
        !list_is_empty(&core->jobs))
        return false;
    LIST_EACH (vm, &core->vms, struct vm, node) {
        if (vm->is_stopping)
            return false;
    }
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        if (sandbox->run)
            return false;
    }
    return true;
}

static void close_once_settled(uv_prepare_t *check)
{
    struct core *core = CONTAINER_OF(check, struct core, stop_check);

    if (!is_settled(core))
        return;
    core->closed = true;
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        egress_close(sandbox);
        if (sandbox->vm)
            vm_detach(TAKE(sandbox->vm));
    }
    if (core->store) {
        operations_record_late(core);
        idle_store_clocks(core);
        audit_close(core);
    }
    launcher_close(TAKE(core->launcher));
    uv_close((uv_handle_t *)&core->refill_timer, NULL);
    uv_close((uv_handle_t *)&core->expiry_timer, NULL);
    uv_close((uv_handle_t *)&core->terms_timer, NULL);
    uv_close((uv_handle_t *)&core->alarm_timer, NULL);
    uv_close((uv_handle_t *)check, NULL);
}

void core_stop(struct core *core)
{
    if (core->stopping || !core->loop)
        return;
    core->stopping = true;
    core->ready = false;
    builds_stop(core);
    sessions_release(core);
    usages_close(core);
    pools_stop(core);
    if (core->config.ephemeral)
        delete_all_sandboxes(core);
    bases_stop(core);
    uv_prepare_start(&core->stop_check, close_once_settled);
}

void core_release(struct core *core)
{
    core->stopping = true;
    core->closed = true;
    builds_release(core);
    maintenance_release(core);
    operations_release(core);
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node)
        sandbox_free(sandbox);
    LIST_EACH (snapshot, &core->snapshots, struct snapshot, node)
        snapshot_free(snapshot);
    bases_release(core);
    templates_release(core);
    fd_close(&core->cached_templates);
    fd_close(&core->cached_interpreter);
    preparer_release(&core->preparer);
    secrets_release(core);
    authority_release(core);
    platform_release(&core->platform);
    store_close(TAKE(core->store));
}
