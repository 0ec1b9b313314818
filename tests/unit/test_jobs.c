/* How tenants share the threads for slow work, and the turns to save. */
#include <semaphore.h>

#include "base/memory.h"
#include "core/job.h"
#include "core/run.h"
#include "seeded.h"

#define FLOOD 100
#define PATIENCE_S 20

static struct core core;
static sem_t gate;
static int finished;

static int set_up(UNUSED void **state)
{
    core_init(&core, &(struct core_config){0});
    core.loop = uv_default_loop();
    return sem_init(&gate, 0, 0);
}

static int wait_at_gate(void *deadline, struct error *error)
{
    return sem_timedwait(&gate, deadline) < 0 ? FAIL_ERRNO(error, "the gate stayed shut") : 0;
}

static int open_gate(UNUSED void *context, UNUSED struct error *error)
{
    for (int i = 0; i < 2 * FLOOD; i++)
        sem_post(&gate);
    return 0;
}

static void count_success(UNUSED void *context, const struct error *error)
{
    finished += !error;
}

static void two_floods_of_jobs_leave_a_thread_to_a_third_tenant(UNUSED void **state)
{
    struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_S};

    for (int i = 0; i < FLOOD; i++) {
        job_start_for(&core, "a", wait_at_gate, count_success, &deadline);
        job_start_for(&core, "b", wait_at_gate, count_success, &deadline);
    }
    job_start_for(&core, "c", open_gate, count_success, NULL);
    uv_run(core.loop, UV_RUN_DEFAULT);
    assert_int_equal(finished, 2 * FLOOD + 1);
    assert_true(list_is_empty(&core.jobs));
}

/* Writes a tenant's letter for each run that has a turn, and a dot for the others. */
static const char *holders(const struct sandbox *sandboxes, size_t count, char *text)
{
    for (size_t i = 0; i < count; i++)
        text[i] = *(sandboxes[i].run->has_turn ? sandboxes[i].record.tenant : ".");
    return text;
}

static void a_turn_goes_to_the_tenant_that_has_fewest(UNUSED void **state)
{
    static step *const steps[] = {await_turn, NULL};
    static const struct plan plan = {.steps = steps};
    char tenants[][2] = {"a", "a", "a", "b", "b", "b", "c"};
    AUTO_FREE struct sandbox *sandboxes = xzalloc(ARRAY_SIZE(tenants) * sizeof(struct sandbox));
    char text[ARRAY_SIZE(tenants) + 1] = "";

    for (size_t i = 0; i < ARRAY_SIZE(tenants); i++) {
        /* As if it were advancing, so that a run keeps the turn that it is given. */
        sandboxes[i] = (struct sandbox){{.tenant = tenants[i]}, &core, .is_advancing = true};
        run_begin(&sandboxes[i], NULL, &plan);
        run_advance(sandboxes[i].run);
    }
    assert_string_equal(holders(sandboxes, ARRAY_SIZE(tenants), text), "aa.bb..");
    give_up_turn(sandboxes[0].run, NULL);
    assert_string_equal(holders(sandboxes, ARRAY_SIZE(tenants), text), ".a.bb.c");
    give_up_turn(sandboxes[6].run, NULL);
    assert_string_equal(holders(sandboxes, ARRAY_SIZE(tenants), text), ".aabb..");
    give_up_turn(sandboxes[1].run, NULL);
    assert_string_equal(holders(sandboxes, ARRAY_SIZE(tenants), text), "..abb..");
    for (size_t i = 0; i < ARRAY_SIZE(tenants); i++)
        run_free(sandboxes[i].run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_floods_of_jobs_leave_a_thread_to_a_third_tenant),
        cmocka_unit_test(a_turn_goes_to_the_tenant_that_has_fewest),
    };

    return cmocka_run_group_tests(tests, set_up, NULL);
}
