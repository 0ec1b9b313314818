#include "core/alarm.h"

#include "base/clock.h"

/* Wall time can jump, and the timer does not follow it. */
#define SLEEP_MAX_MS 60000
/* Not 0, which would keep the loop from all else until the last of many has rung. */
#define SLEEP_MIN_MS 1

static void ring_first(uv_timer_t *timer);

static void await_first(struct core *core)
{
    const struct alarm *first = LIST_FIRST(&core->alarms, struct alarm, node);

    if (!first || core->stopping)
        return;

    int64_t wait_ms = first->due_ms - clock_wall_ms();
    uv_timer_start(&core->alarm_timer, ring_first,
                   (uint64_t)GREATER(LESSER(wait_ms, SLEEP_MAX_MS), SLEEP_MIN_MS), 0);
}

static void ring_first(uv_timer_t *timer)
{
    struct core *core = CONTAINER_OF(timer, struct core, alarm_timer);
    struct alarm *first = LIST_FIRST(&core->alarms, struct alarm, node);

    if (first && first->due_ms <= clock_wall_ms() && !core->stopping) {
        list_remove(&first->node);
        first->ring(first);
    }
    await_first(core);
}

void alarm_set(struct core *core, struct alarm *alarm, int64_t due_ms)
{
    struct list *later = &core->alarms;

    list_remove(&alarm->node);
    if (due_ms == ALARM_NEVER)
        return;
    alarm->due_ms = due_ms;
    while (later->previous != &core->alarms &&
           CONTAINER_OF(later->previous, struct alarm, node)->due_ms > due_ms)
        later = later->previous;
    list_append(later, &alarm->node);
    if (core->alarms.next == &alarm->node)
        await_first(core);
}

int64_t alarm_due_ms(const struct alarm *alarm)
{
    return list_is_empty(&alarm->node) ? ALARM_NEVER : alarm->due_ms;
}
