/*
 * Using a sandbox only moves a clock in memory. Its alarm then rings too early, and is set again.
 *
 * The record's clocks are stored ahead of time, and anew once use has caught up with them. So few
 * requests cause a write, and a crash can make an action late but not early.
 */
#include "core/idle.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "core/lifecycle.h"
#include "core/terms.h"
#include "core/usage.h"

#define STORED_AHEAD_MS 30000

/* Eight tries span seven and a half hours. */
#define TRIES_MAX 8
#define FIRST_RETRY_MS INT64_C(5000)
#define RETRY_GROWTH_BITS 2

/* Anyone can knock at a public port, and each wake is recorded and may start a VM. */
#define WAKE_RETRY_MS 2000

static const enum operation_kind operation_kinds[IDLE_ACTION_COUNT] = {
    [IDLE_PAUSE] = OPERATION_PAUSE,
    [IDLE_SUSPEND] = OPERATION_SUSPEND,
    [IDLE_STOP] = OPERATION_STOP,
    [IDLE_DELETE] = OPERATION_DELETE,
};

/* Clocks. */

static int64_t last_seen_ms(const struct presence *presence, int64_t now_ms)
{
    return list_is_empty(&presence->streams) ? presence->last_ms : now_ms;
}

static int64_t used_ms(const struct idle *idle, enum activity clock, int64_t now_ms)
{
    return GREATER(last_seen_ms(&idle->clocks[clock], now_ms),
                   last_seen_ms(&idle->clocks[ACTIVITY_COMMAND], now_ms));
}

static int64_t *stored_ms(struct sandbox_record *record, enum activity clock)
{
    return clock == ACTIVITY_COMMAND ? &record->commanded_ms : &record->accessed_ms;
}

/* The guest's word only counts so far, since it can look as busy as it likes. */
static int64_t guest_used_ms(const struct sandbox *sandbox, int64_t now_ms)
{
    const struct idle *idle = &sandbox->idle;
    bool is_working = idle->guest_is_busy && sandbox->record.state == SANDBOX_RUNNING;
    int64_t busy_ms = is_working ? now_ms : idle->guest_busy_ms;
    int64_t accessed_ms = used_ms(idle, ACTIVITY_ACCESS, now_ms);

    if (idle->rules.guest_extension_s)
        busy_ms = LESSER(busy_ms, accessed_ms + SECONDS_IN_MS(idle->rules.guest_extension_s));
    return GREATER(busy_ms, accessed_ms);
}

static bool has_rules(const struct idle *idle, enum activity clock)
{
    return idle_rules_use_clock(&idle->rules, clock) ||
           (clock == ACTIVITY_ACCESS && idle_rules_use_clock(&idle->rules, ACTIVITY_GUEST));
}

/* When the record's clock falls behind. An open stream is use that has no end yet. */
static int64_t store_due_ms(struct sandbox *sandbox, enum activity clock)
{
    int64_t stored = *stored_ms(&sandbox->record, clock);
    bool is_behind = used_ms(&sandbox->idle, clock, ALARM_NEVER) > stored;

    return is_behind && has_rules(&sandbox->idle, clock) ? stored : ALARM_NEVER;
}

static void store_clocks_ahead(struct sandbox *sandbox, int64_t now_ms)
{
    bool has_moved = false;
    struct error error;

    for (enum activity clock = 0; clock < CLIENT_CLOCK_COUNT; clock++) {
        if (store_due_ms(sandbox, clock) <= now_ms) {
            *stored_ms(&sandbox->record, clock) = now_ms + STORED_AHEAD_MS;
            has_moved = true;
        }
    }
    if (has_moved && store_update_sandbox(sandbox->core->store, &sandbox->record, &error) < 0)
        log_error("cannot record the use of %s: %s", sandbox->record.id, error.message);
}

static int store_exact_clocks(struct sandbox *sandbox, struct error *error)
{
    int64_t now_ms = clock_wall_ms();
    bool has_moved = false;

    for (enum activity clock = 0; clock < CLIENT_CLOCK_COUNT; clock++) {
        int64_t *stored = stored_ms(&sandbox->record, clock);
        int64_t used = used_ms(&sandbox->idle, clock, now_ms);

        has_moved |= *stored != used;
        *stored = used;
    }
    return has_moved ? store_update_sandbox(sandbox->core->store, &sandbox->record, error) : 0;
}

void idle_store_clocks(struct core *core)
{
    struct error error;
    int result = store_begin(core->store, SURVIVES_CRASH, &error);

    if (result == 0) {
        LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
            if (result >= 0)
                result = store_exact_clocks(sandbox, &error);
        }
        result = store_end(core->store, result, &error);
    }
    if (result < 0)
        log_error("cannot record the use of the sandboxes: %s", error.message);
}

/* Actions. */

/* The most severe action that has nothing left to do. */
static enum idle_action action_reached(enum sandbox_state state)
{
    switch (state) {
    case SANDBOX_PAUSED:
        return IDLE_PAUSE;
    case SANDBOX_SUSPENDED:
        return IDLE_SUSPEND;
    case SANDBOX_STOPPED:
    case SANDBOX_FAILED:
        return IDLE_STOP;
    case SANDBOX_DELETED:
        return IDLE_DELETE;
    default:
        return IDLE_NONE;
    }
}

static int64_t rule_due_ms(const struct sandbox *sandbox, enum idle_action action, int64_t now_ms)
{
    int64_t due_ms = ALARM_NEVER;

    for (enum activity clock = 0; clock < IDLE_CLOCK_COUNT; clock++) {
        uint32_t after_s = sandbox->idle.rules.after_s[clock][action];
        int64_t since_ms = clock == ACTIVITY_GUEST ? guest_used_ms(sandbox, now_ms)
                                                   : used_ms(&sandbox->idle, clock, now_ms);

        if (after_s)
            due_ms = LESSER(due_ms, since_ms + SECONDS_IN_MS(after_s));
    }
    return due_ms;
}

/* Those from before the rule fell due belong to an earlier spell of idleness. */
static unsigned count_tries(const struct sandbox *sandbox, enum idle_action action, int64_t now_ms)
{
    const struct idle_tries *tries = &sandbox->idle.tries[action];

    return tries->last_ms >= rule_due_ms(sandbox, action, now_ms) ? tries->count : 0;
}

/* An action that was tried, and still has something to do, has failed. */
static int64_t action_due_ms(const struct sandbox *sandbox, enum idle_action action, int64_t now_ms)
{
    const struct idle *idle = &sandbox->idle;
    unsigned tries = count_tries(sandbox, action, now_ms);

    if (tries >= TRIES_MAX || action <= action_reached(sandbox_destination(sandbox)))
        return ALARM_NEVER;
    if (tries == 0)
        return rule_due_ms(sandbox, action, now_ms);
    return idle->tries[action].last_ms + (FIRST_RETRY_MS << (RETRY_GROWTH_BITS * (tries - 1)));
}

static int64_t next_action_ms(const struct sandbox *sandbox)
{
    int64_t now_ms = clock_wall_ms();
    int64_t next_ms = ALARM_NEVER;

    for (enum idle_action action = IDLE_PAUSE; action < IDLE_ACTION_COUNT; action++)
        next_ms = LESSER(next_ms, action_due_ms(sandbox, action, now_ms));
    return next_ms;
}

int64_t idle_deadline_ms(const struct sandbox *sandbox)
{
    int64_t next_ms = next_action_ms(sandbox);

    return next_ms == ALARM_NEVER ? 0 : next_ms;
}

/* What a client has asked for comes first, and may well be a reason to do nothing. */
static bool is_busy(const struct sandbox *sandbox)
{
    return sandbox->run || !list_is_empty(&sandbox->operations) ||
           maintenance_holds_timeouts(sandbox->core);
}

static int64_t next_store_ms(struct sandbox *sandbox)
{
    return LESSER(store_due_ms(sandbox, ACTIVITY_ACCESS), store_due_ms(sandbox, ACTIVITY_COMMAND));
}

static void ring_by(struct sandbox *sandbox, int64_t due_ms)
{
    if (due_ms < alarm_due_ms(&sandbox->idle.alarm))
        alarm_set(sandbox->core, &sandbox->idle.alarm, due_ms);
}

void idle_schedule(struct sandbox *sandbox)
{
    ring_by(sandbox, LESSER(next_store_ms(sandbox),
                            is_busy(sandbox) ? ALARM_NEVER : next_action_ms(sandbox)));
}

static void try_action(struct sandbox *sandbox, enum idle_action action, int64_t now_ms)
{
    struct idle *idle = &sandbox->idle;
    struct operation_record operation;
    struct error error;

    idle->tries[action] = (struct idle_tries){count_tries(sandbox, action, now_ms) + 1, now_ms};
    if (sandbox_act_unasked(sandbox, operation_kinds[action], "idle", &operation, &error) < 0) {
        log_warning("cannot %s %s, which is idle: %s", idle_action_names[action],
                    sandbox->record.id, error.message);
        idle_schedule(sandbox);
    }
}

static void review(struct alarm *alarm)
{
    struct sandbox *sandbox = CONTAINER_OF(alarm, struct sandbox, idle.alarm);
    enum idle_action action = is_busy(sandbox) ? IDLE_NONE : IDLE_DELETE;
    int64_t now_ms = clock_wall_ms();

    store_clocks_ahead(sandbox, now_ms);
    while (action != IDLE_NONE && action_due_ms(sandbox, action, now_ms) > now_ms)
        action--;
    if (action == IDLE_NONE)
        idle_schedule(sandbox);
    else
        try_action(sandbox, action, now_ms);
}

/* Use. */

void idle_touch(struct sandbox *sandbox, enum activity activity)
{
    if (activity == ACTIVITY_NONE)
        return;
    sandbox->idle.clocks[activity].last_ms = clock_wall_ms();
    idle_schedule(sandbox);
}

void idle_hold(struct sandbox *sandbox, enum activity activity, struct guest_stream *stream)
{
    if (activity == ACTIVITY_NONE)
        return;
    presence_add(&sandbox->idle.clocks[activity], stream);
    idle_schedule(sandbox);
}

void idle_note_guest(struct sandbox *sandbox, bool is_busy)
{
    struct idle *idle = &sandbox->idle;

    if (is_busy || idle->guest_is_busy)
        idle->guest_busy_ms = clock_wall_ms();
    idle->guest_is_busy = is_busy;
}

static bool is_woken_by(const struct idle_rules *rules, enum activity activity)
{
    return rules->wakes_on[activity] || rules->wakes_on[ACTIVITY_ACCESS];
}

const struct error *idle_wake_failure(const struct sandbox *sandbox)
{
    const struct idle *idle = &sandbox->idle;
    bool is_fresh = clock_monotonic_ms() - idle->wake_failed_ms < WAKE_RETRY_MS;

    return idle->wake_failed_ms && is_fresh ? &idle->wake_failure : NULL;
}

int idle_wake(struct sandbox *sandbox, enum activity activity, struct error *error)
{
    enum sandbox_state destination = sandbox_destination(sandbox);
    struct operation_record operation;

    if ((destination != SANDBOX_PAUSED && destination != SANDBOX_SUSPENDED) ||
        activity == ACTIVITY_NONE || idle_wake_failure(sandbox))
        return 0;

    int is_asked =
        is_woken_by(&sandbox->idle.rules, activity) ? 1 : terms_prepare_wake(sandbox, error);
    if (is_asked <= 0)
        return is_asked;
    if (sandbox->core->stopping)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is stopping");
    if (maintenance_check(sandbox->core, error) < 0)
        return -1;
    return sandbox_act_unasked(sandbox, OPERATION_WAKE, activity_names[activity], &operation,
                               error);
}

/* Without fresh clocks, these would be undone by the rule that they have just overcome. */
static bool revives(enum operation_kind kind)
{
    return kind == OPERATION_CREATE || kind == OPERATION_RESUME || kind == OPERATION_RESTORE ||
           kind == OPERATION_WAKE || kind == OPERATION_START || kind == OPERATION_ROLLBACK;
}

void idle_note_operation(struct sandbox *sandbox, const struct operation_record *completed)
{
    struct idle *idle = &sandbox->idle;

    if (!revives(completed->kind))
        return;
    if (completed->state == OPERATION_SUCCEEDED) {
        idle->wake_failed_ms = 0;
        idle->guest_is_busy = true;
        idle_touch(sandbox, ACTIVITY_COMMAND);
    } else if (completed->arguments.is_automatic) {
        idle->wake_failed_ms = clock_monotonic_ms();
        error_set(&idle->wake_failure, completed->error_code, "cannot wake the sandbox: %s",
                  completed->error_message);
    }
}

/* Rules. */

void idle_read_record(struct sandbox *sandbox)
{
    struct idle *idle = &sandbox->idle;
    int64_t now_ms = clock_wall_ms();

    idle->rules = idle_rules_from_stored(sandbox->record.idle_policy);
    for (enum activity clock = 0; clock < CLIENT_CLOCK_COUNT; clock++)
        idle->clocks[clock].last_ms = LESSER(*stored_ms(&sandbox->record, clock), now_ms);
    /* The guest's clock is not stored, but a guest at rest has done nothing since it came to rest.
     */
    idle->guest_is_busy = true;
    idle->guest_busy_ms =
        sandbox->record.state == SANDBOX_RUNNING ? now_ms : sandbox->record.updated_ms;
    if (idle_rules_use_clock(&idle->rules, ACTIVITY_GUEST))
        usage_watch(sandbox);
    idle_schedule(sandbox);
}

int idle_set_timeout(struct sandbox *sandbox, uint32_t seconds, struct error *error)
{
    struct store *store = sandbox->core->store;
    struct sandbox_record changed = sandbox->record;
    struct idle_rules rules = sandbox->idle.rules;
    enum idle_action action = idle_rules_sole_action(&rules);

    if (sandbox_destination(sandbox) == SANDBOX_DELETED)
        return FAIL(error, ERROR_CONFLICT, "the sandbox is being deleted");
    if (action == IDLE_NONE)
        return FAIL(error, ERROR_PRECONDITION,
                    "the sandbox has no single idle timeout: change its `auto_lifecycle` instead");
    /* As clients that only keep a sandbox alive send it. */
    if (rules.after_s[ACTIVITY_ACCESS][action] == seconds) {
        idle_touch(sandbox, ACTIVITY_ACCESS);
        return 0;
    }

    rules.after_s[ACTIVITY_ACCESS][action] = seconds;
    changed.idle_policy = idle_rules_to_stored(&rules);
    changed.accessed_ms = changed.commanded_ms = changed.updated_ms = clock_wall_ms();
    if (store_begin(store, SURVIVES_POWER_CUT, error) < 0 ||
        store_end(store, store_update_sandbox(store, &changed, error), error) < 0) {
        json_decref(changed.idle_policy);
        return -1;
    }
    json_decref(sandbox->record.idle_policy);
    sandbox->record = changed;
    idle_read_record(sandbox);
    return 0;
}

void idle_init(struct sandbox *sandbox)
{
    struct idle *idle = &sandbox->idle;

    list_init(&idle->alarm.node);
    idle->alarm.ring = review;
    for (enum activity clock = 0; clock < CLIENT_CLOCK_COUNT; clock++)
        list_init(&idle->clocks[clock].streams);
    idle_read_record(sandbox);
}

void idle_release(struct sandbox *sandbox)
{
    list_remove(&sandbox->idle.alarm.node);
    for (enum activity clock = 0; clock < CLIENT_CLOCK_COUNT; clock++)
        presence_release(&sandbox->idle.clocks[clock]);
}
