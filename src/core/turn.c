/* Turns to save, in order of arrival. No tenant can have them all. */
#include "base/text.h"
#include "core/run.h"

#define TURNS_MAX 4
#define TURNS_PER_TENANT_MAX 2

static bool may_have_turn(const struct run *run)
{
    size_t taken = 0;
    size_t taken_by_tenant = 0;

    LIST_EACH (other, &run->core->savers, struct run, saver) {
        if (!other->has_turn)
            continue;
        taken++;
        taken_by_tenant += text_equal(other->sandbox->record.tenant, run->sandbox->record.tenant);
    }
    return taken < TURNS_MAX && taken_by_tenant < TURNS_PER_TENANT_MAX;
}

int await_turn(struct run *run, UNUSED struct error *error)
{
    run->has_turn = may_have_turn(run);
    list_append(&run->core->savers, &run->saver);
    return run->has_turn ? 0 : STEP_WAITS;
}

int give_up_turn(struct run *run, UNUSED struct error *error)
{
    if (!run->has_turn)
        return 0;
    run->has_turn = false;
    list_remove(&run->saver);
    LIST_EACH (other, &run->core->savers, struct run, saver) {
        if (!other->has_turn && may_have_turn(other)) {
            other->has_turn = true;
            run_continue(other, NULL);
            break;
        }
    }
    return 0;
}
