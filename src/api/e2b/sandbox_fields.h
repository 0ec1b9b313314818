/* What E2B's requests say about a sandbox, but for its way out. No I/O; trusts nothing. */
#pragma once

#include "api/common/fields.h"
#include "base/shape.h"
#include "store/terms.h"

/* In seconds, for the routes under /v2 and for the older ones. */
#define E2B_TIMEOUT_DEFAULT 300
#define E2B_OLD_TIMEOUT_DEFAULT 15
#define E2B_TIMEOUT_MAX INT32_MAX
#define E2B_CENTURY (INT64_C(36525) * 24 * 60 * 60)
#define E2B_RETENTION "pausedRetentionSeconds"

/* Borrows from the body. */
struct e2b_create {
    const char *template_name;
    json_t *env;        /* or NULL */
    json_t *metadata;   /* or NULL */
    struct shape shape; /* 0 for the default */
    struct terms_record terms;
};

int e2b_create_read(json_t *body, int64_t default_seconds, struct e2b_create *create,
                    struct error *error);
int e2b_timeout_read(json_t *body, int64_t default_seconds, int64_t *length_ms,
                     struct error *error);
/* `cpuCount` and `memoryMB`. */
int e2b_shape_read(json_t *body, struct shape *shape, struct error *error);
/* 0 for none. */
int e2b_retention_read(json_t *body, int64_t *retention_ms, struct error *error);

/* Fills the port into a `maskRequestHost` that e2b_create_read has accepted. */
void e2b_mask_fill(const char *mask, uint16_t port, char host[MASKED_HOST_SIZE]);
