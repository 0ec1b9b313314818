/* Work that blocks, kept off the loop. A server does not stop while a job is under way. */
#pragma once

#include "core/core.h"

/* On another thread. It may read what `context` holds, as long as the loop leaves that alone. */
typedef int job_work(void *context, struct error *error);
/* From the loop. `error` is NULL after a success. */
typedef void job_done(void *context, const struct error *error);

/* Before the process has threads. */
void jobs_init(void);
void job_start(struct core *core, job_work *work, job_done *on_done, void *context);
