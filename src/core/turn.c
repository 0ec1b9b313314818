/* Turns to save. No tenant can have them all, and one's long queue does not hold up another. */
#include "base/text.h"
#include "core/run.h"

#define TURNS_MAX 4
#define TURNS_PER_TENANT_MAX 2

static size_t turns_of_tenant(const struct run *run)
{
    size_t taken = 0;

    LIST_EACH (other, &run->core->savers, struct run, saver)
        taken += text_equal(other->sandbox->record.tenant, run->sandbox->record.tenant);
    return taken;
}

static void give_turn(struct run *run)
{
    run->has_turn = true;
    list_remove(&run->saver);
    list_append(&run->core->savers, &run->saver);
}

/* The earliest among those whose tenants have the fewest turns, or NULL if none may have one. */
static struct run *next_in_line(const struct core *core)
{
    size_t fewest = TURNS_PER_TENANT_MAX;
    struct run *next = NULL;

    LIST_EACH (run, &core->waiting_savers, struct run, saver) {
        size_t taken = turns_of_tenant(run);

        if (taken < fewest) {
            fewest = taken;
            next = run;
        }
    }
    return next;
}

int await_turn(struct run *run, UNUSED struct error *error)
{
    if (list_count(&run->core->savers) < TURNS_MAX && turns_of_tenant(run) < TURNS_PER_TENANT_MAX) {
        give_turn(run);
        return 0;
    }
    list_append(&run->core->waiting_savers, &run->saver);
    return STEP_WAITS;
}

/* A run that fails at once gives its turn back in here, and thousands may do so in a row. */
static void hand_out_turns(struct core *core)
{
    if (core->hands_out_turns)
        return;
    core->hands_out_turns = true;
    for (struct run *next; list_count(&core->savers) < TURNS_MAX && (next = next_in_line(core));) {
        give_turn(next);
        run_continue(next, NULL);
    }
    core->hands_out_turns = false;
}

int give_up_turn(struct run *run, UNUSED struct error *error)
{
    if (!run->has_turn)
        return 0;
    run->has_turn = false;
    list_remove(&run->saver);
    hand_out_turns(run->core);
    return 0;
}
