/* Work that blocks, kept off the loop. A server does not stop while a job is under way. */
#pragma once

#include "core/core.h"

/* Of 16 threads, so that two tenants who copy large disks still leave some to all others. */
#define JOBS_PER_TENANT_MAX 6

/* On another thread. It may read what `context` holds, as long as the loop leaves that alone. */
typedef int job_work(void *context, struct error *error);
/* From the loop. `error` is NULL after a success. */
typedef void job_done(void *context, const struct error *error);

/* Before the process has threads. */
void jobs_init(void);
void job_start(struct core *core, job_work *work, job_done *on_done, void *context);
/* For work whose amount a tenant chooses. Past JOBS_PER_TENANT_MAX it waits for that tenant's. */
void job_start_for(struct core *core, const char *tenant, job_work *work, job_done *on_done,
                   void *context);
