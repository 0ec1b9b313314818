#include "core/job.h"

#include "base/memory.h"

/* Well above the number of saves at once, so that those hold up no start. */
#define THREADS "16"

struct job {
    uv_work_t request;
    struct core *core;
    job_work *work;
    job_done *on_done;
    void *context;
    int result;
    struct error error;
};

void jobs_init(void)
{
    CHECK(setenv("UV_THREADPOOL_SIZE", THREADS, true) == 0);
}

static void perform(uv_work_t *request)
{
    struct job *job = CONTAINER_OF(request, struct job, request);

    job->result = job->work(job->context, &job->error);
}

static void on_performed(uv_work_t *request, UNUSED int status)
{
    AUTO_FREE struct job *job = CONTAINER_OF(request, struct job, request);

    job->core->jobs--;
    job->on_done(job->context, job->result < 0 ? &job->error : NULL);
}

void job_start(struct core *core, job_work *work, job_done *on_done, void *context)
{
    struct job *job = NEW(struct job);

    *job = (struct job){.core = core, .work = work, .on_done = on_done, .context = context};
    core->jobs++;
    CHECK(uv_queue_work(core->loop, &job->request, perform, on_performed) == 0);
}
