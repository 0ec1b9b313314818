/*
 * The core owns sandboxes and everything that they are made from; API fronts only translate to it.
 * It runs on one event loop, inside the data directory, so all its paths are relative.
 */
#pragma once

#include <uv.h>

#include "base/json.h"
#include "base/list.h"
#include "base/shape.h"
#include "core/maintenance.h"
#include "core/metrics.h"
#include "core/platform.h"
#include "core/preparer.h"
#include "store/store.h"

#define DATABASE_FILE "airlock.db"
#define REQUEST_ID_SIZE 129

struct core;

/* The most that one tenant may hold at once. 0 is no limit. */
struct quota {
    uint64_t sandboxes;
    uint64_t vcpu;
    uint64_t memory_mib;
    uint64_t disk_mib;
};

struct pool_config {
    const char *tenant; /* NULL for a built-in template */
    const char *template_name;
    struct shape shape; /* 0 for the default */
    uint32_t size;
};

struct core_config {
    struct quota default_quota;
    /* How many times the host's memory and disk may be promised; clones share most of theirs. */
    double memory_overcommit;
    double disk_overcommit;
    struct rate_limits rates;
    struct texts upstream_roots; /* PEM files */
    struct texts allow_private;  /* ranges */
    json_t *egress_ceiling;      /* a policy that caps all others, or NULL */
    const struct pool_config *pools;
    size_t pool_count;
    const char *secrets_key_path; /* NULL for SECRETS_KEY_FILE */
    /* No sandbox outlives this server, or is taken over from an earlier one. */
    bool ephemeral;
    /* Called once: sandboxes can be created or, with an error, never will be. */
    void (*on_ready)(struct core *core, const struct error *error);
};

struct core {
    uv_loop_t *loop;
    struct store *store;
    struct core_config config;
    struct platform platform;
    struct launcher *launcher;
    struct authority *authority;
    struct secrets *secrets;
    struct audit *audit;
    int cached_templates;   /* their directory, whose parents the server may no longer enter */
    int cached_interpreter; /* its image */
    struct preparer preparer;
    struct metrics metrics;
    struct maintenance maintenance;
    /* While a front handles a request: its id, for the operations that it starts. */
    const char *request_id;

    struct list templates;
    struct list releases;
    struct list images;
    struct list bases;
    struct list pools;
    struct list vms;
    struct list sandboxes;
    void *sandboxes_by_id;
    struct list states;
    struct list snapshots;
    int64_t last_ordinal;

    struct list savers; /* runs that have a turn to save */
    struct list waiting_savers;
    bool hands_out_turns;
    struct list unrecorded; /* operations whose end the store has not taken yet */
    struct list jobs;
    struct list deferred_jobs; /* behind others of their tenants */

    struct list alarms;
    struct list builds;
    struct list builders; /* the sandboxes that stand for their VMs */
    struct list uploads;
    struct list blobs; /* uploads and layers that are being written */
    bool build_cache_settles;
    bool build_cache_has_grown; /* since that began */

    struct list attachments;
    struct list file_changes;
    struct list ports;
    struct list usages;

    struct base *default_base;
    uv_timer_t refill_timer;
    uv_timer_t expiry_timer;
    uv_timer_t terms_timer;
    uv_timer_t alarm_timer;
    uv_prepare_t stop_check;
    bool ready;
    bool stopping;
    bool closed; /* the loop takes no more work */
};

void core_init(struct core *core, const struct core_config *config);
/* Opens what VMs are made from, while the process can still read it. `platform.choice` is set. */
int core_gather(struct core *core, const char *cache, struct error *error);
/* Takes over the sandboxes of earlier servers. `launcher` is from launcher_connect. */
int core_start(struct core *core, uv_loop_t *loop, int launcher, struct error *error);
/* Finishes the operations under way, then leaves no handle on the loop. Sandboxes go on. */
void core_stop(struct core *core);
/* After the loop has ended. */
void core_release(struct core *core);

/* A number above every earlier one, to order a collection by creation. */
int64_t core_next_ordinal(struct core *core);

/* "qemu" or "firecracker", and "kvm" or "emulated". */
const char *core_runtime_name(const struct core *core);
const char *core_isolation_name(const struct core *core);
