#include "core/rolling.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "core/lifecycle.h"
#include "core/snapshot.h"

_Static_assert(ROLLING_KEEP_MAX < SNAPSHOTS_PER_SANDBOX_MAX,
               "the newest is taken before the oldest goes");

static int64_t stored_number(const struct sandbox *sandbox, const char *name)
{
    return json_integer_value(json_object_get(sandbox->record.rolling, name));
}

struct rolling rolling_of(const struct sandbox *sandbox)
{
    return (struct rolling){(uint32_t)stored_number(sandbox, "interval_s"),
                            (uint32_t)stored_number(sandbox, "keep")};
}

json_t *rolling_to_stored(const struct rolling *rolling)
{
    if (!rolling->interval_s)
        return NULL;
    return json_pack("{sI sI sI}", "interval_s", (json_int_t)rolling->interval_s, "keep",
                     (json_int_t)rolling->keep, "since_ms", (json_int_t)clock_wall_ms());
}

static bool is_rolling_one_of(const struct snapshot *snapshot, const struct sandbox *sandbox)
{
    return snapshot->record.tier == SNAPSHOT_ROLLING &&
           text_equal(snapshot->record.sandbox_id, sandbox->record.id);
}

static void delete_surplus(const struct sandbox *sandbox, uint32_t keep)
{
    struct core *core = sandbox->core;
    size_t count = 0;
    struct error error;

    LIST_EACH (snapshot, &core->snapshots, struct snapshot, node)
        count += is_rolling_one_of(snapshot, sandbox);
    LIST_EACH (snapshot, &core->snapshots, struct snapshot, node) {
        if (count <= keep)
            return;
        if (!is_rolling_one_of(snapshot, sandbox))
            continue;
        if (snapshot_delete(core, snapshot, &error) < 0)
            log_error("cannot delete a checkpoint of %s: %s", sandbox->record.id, error.message);
        count--;
    }
}

/* The beat is fixed, so neither a restart nor a sleep can put the next one off for ever. */
static void await_next_beat(struct sandbox *sandbox, uint32_t interval_s)
{
    int64_t interval_ms = SECONDS_IN_MS(interval_s);
    int64_t now_ms = clock_wall_ms();
    int64_t elapsed_ms = GREATER(now_ms - stored_number(sandbox, "since_ms"), 0);

    alarm_set(sandbox->core, &sandbox->rolling_alarm,
              now_ms + interval_ms - elapsed_ms % interval_ms);
}

void rolling_schedule(struct sandbox *sandbox)
{
    struct rolling rolling = rolling_of(sandbox);

    /* A rollback that is queued may name the oldest. */
    if (!rolling.interval_s || !list_is_empty(&sandbox->operations))
        return;
    delete_surplus(sandbox, rolling.keep);
    if (sandbox->record.state == SANDBOX_RUNNING &&
        alarm_due_ms(&sandbox->rolling_alarm) == ALARM_NEVER)
        await_next_beat(sandbox, rolling.interval_s);
}

void rolling_restart(struct sandbox *sandbox)
{
    list_remove(&sandbox->rolling_alarm.node);
    rolling_schedule(sandbox);
}

/* The next is planned when this one has ended, so slow ones do not pile up. */
static void take_checkpoint(struct alarm *alarm)
{
    static const struct operation_arguments automatic = {.is_automatic = true};
    struct sandbox *sandbox = CONTAINER_OF(alarm, struct sandbox, rolling_alarm);
    struct operation_record operation;
    struct error error;

    if (sandbox_destination(sandbox) == SANDBOX_RUNNING &&
        sandbox_act(sandbox, OPERATION_CHECKPOINT, &automatic, NULL, &operation, &error) < 0) {
        log_warning("cannot checkpoint %s: %s", sandbox->record.id, error.message);
        rolling_schedule(sandbox);
    }
}

void rolling_init(struct sandbox *sandbox)
{
    list_init(&sandbox->rolling_alarm.node);
    sandbox->rolling_alarm.ring = take_checkpoint;
}
