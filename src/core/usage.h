/*
 * What sandboxes have used lately, as their guests report it. Only those that a front or an idle
 * rule asks for are sampled, and the samples are kept in memory alone.
 */
#pragma once

#include "core/sandbox.h"

#define USAGE_INTERVAL_MS 5000
#define USAGE_SAMPLES_MAX 720

/* Sizes are in bytes. A guest can lie about all but the time. */
struct usage_sample {
    int64_t taken_ms;
    double cpu_percent; /* of all its CPUs, since the reading before: 0 to 100 */
    uint64_t memory_total;
    uint64_t memory_used;
    uint64_t memory_cached;
    uint64_t disk_total;
    uint64_t disk_used;
};

struct usage;

/*
 * From now on it is sampled whenever it runs, if it was not already. The result, and its samples,
 * are good until control returns to the loop.
 */
const struct usage *usage_watch(const struct sandbox *sandbox);
size_t usage_count(const struct usage *usage);
/* Counts from the oldest that is kept. */
const struct usage_sample *usage_sample(const struct usage *usage, size_t index);

/* For the core: drops all samples, and leaves no handle on the loop. */
void usages_close(struct core *core);
