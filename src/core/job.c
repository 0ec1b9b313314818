#include "core/job.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/tenants.h"

/* Well above the number of saves at once, so that those hold up no start. */
#define THREADS "16"

struct job {
    uv_work_t request;
    struct core *core;
    struct list node;              /* in core->jobs or core->deferred_jobs */
    char tenant[TENANT_NAME_SIZE]; /* or "" */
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

static void on_performed(uv_work_t *request, int status);

static void submit(struct job *job)
{
    list_remove(&job->node);
    list_append(&job->core->jobs, &job->node);
    CHECK(uv_queue_work(job->core->loop, &job->request, perform, on_performed) == 0);
}

static void submit_next_of(struct core *core, const char *tenant)
{
    LIST_EACH (job, &core->deferred_jobs, struct job, node) {
        if (text_equal(job->tenant, tenant)) {
            submit(job);
            return;
        }
    }
}

static void on_performed(uv_work_t *request, UNUSED int status)
{
    AUTO_FREE struct job *job = CONTAINER_OF(request, struct job, request);

    list_remove(&job->node);
    submit_next_of(job->core, job->tenant);
    job->on_done(job->context, job->result < 0 ? &job->error : NULL);
}

static size_t count_submitted(const struct core *core, const char *tenant)
{
    size_t count = 0;

    LIST_EACH (job, &core->jobs, struct job, node)
        count += text_equal(job->tenant, tenant);
    return count;
}

void job_start_for(struct core *core, const char *tenant, job_work *work, job_done *on_done,
                   void *context)
{
    struct job *job = NEW(struct job);

    *job = (struct job){.core = core, .work = work, .on_done = on_done, .context = context};
    text_copy(job->tenant, sizeof(job->tenant), tenant);
    list_append(&core->deferred_jobs, &job->node);
    if (!tenant[0] || count_submitted(core, tenant) < JOBS_PER_TENANT_MAX)
        submit(job);
}

void job_start(struct core *core, job_work *work, job_done *on_done, void *context)
{
    job_start_for(core, "", work, on_done, context);
}
