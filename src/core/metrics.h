/*
 * What the server counts, and Prometheus's text format for that and for its state. No label comes
 * from a client, so the number of series is fixed but for the operator's pools.
 */
#pragma once

#include "base/buffer.h"
#include "proto/egress.h"
#include "store/operations.h"

#define HISTOGRAM_BUCKETS 14

struct core;

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS + 1]; /* of each bucket alone; the last has no bound */
    double sum_s;
};

enum pool_use {
    POOL_HIT,
    POOL_MISS,
    POOL_NONE, /* it starts from a checkpoint or a fork, which no pool holds */
    POOL_USE_COUNT,
};

extern const char *const pool_use_names[POOL_USE_COUNT];

struct metrics {
    struct histogram creates[POOL_USE_COUNT];
    struct histogram operations[OPERATION_KIND_COUNT];
    uint64_t failed_operations[OPERATION_KIND_COUNT];
    uint64_t decisions[AUDIT_DECISION_END];
};

void histogram_add(struct histogram *histogram, int64_t duration_ns);

/* For whoever has series to add. A family's samples follow its heading. `labels` may be "". */
void metrics_heading(struct buffer *to, const char *name, const char *type, const char *help);
void metrics_sample(struct buffer *to, const char *name, const char *labels, uint64_t value);
/* With one label. */
void metrics_labelled(struct buffer *to, const char *name, const char *label, const char *choice,
                      uint64_t value);

void metrics_write(struct core *core, struct buffer *to);
