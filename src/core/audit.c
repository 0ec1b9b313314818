#include "core/audit.h"

#include "base/clock.h"
#include "base/handle.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

const char *const audit_decision_names[AUDIT_DECISION_END] = {
    [AUDIT_ALLOW] = "allow", [AUDIT_DENY] = "deny",       [AUDIT_INJECT] = "inject",
    [AUDIT_SCRUB] = "scrub", [AUDIT_DROPPED] = "dropped",
};

struct waiting_event {
    struct list node;
    struct audit_record record;
    char *action; /* the record's, unless that is a gateway's decision */
};

/* What one gateway has sent since the last write, or one action that could not be written. */
struct batch {
    struct list node;
    char *tenant;
    char *sandbox_id;
    struct list events;
    int counts[AUDIT_DECISION_END];
    int64_t dropped;
};

struct audit {
    struct core *core;
    struct list batches;
    struct list watchers;
    uv_timer_t timer;
    bool is_behind; /* a write has failed, and nothing may overtake its events */
    size_t waiting_actions;
};

static struct batch *batch_new(const char *tenant, const char *sandbox_id)
{
    struct batch *batch = NEW(struct batch);

    batch->tenant = xstrdup(tenant);
    batch->sandbox_id = sandbox_id ? xstrdup(sandbox_id) : NULL;
    list_init(&batch->events);
    return batch;
}

static void batch_free(struct batch *batch)
{
    LIST_EACH (event, &batch->events, struct waiting_event, node) {
        json_decref(event->record.details);
        free(event->action);
        free(event);
    }
    free(batch->tenant);
    free(batch->sandbox_id);
    free(batch);
}

static void free_batches(struct list *batches)
{
    LIST_EACH (batch, batches, struct batch, node)
        batch_free(batch);
    list_init(batches);
}

static struct audit_record gateway_record(struct core *core, const struct batch *batch,
                                          enum audit_decision decision, int64_t time_ms,
                                          json_t *details)
{
    return (struct audit_record){
        .ordinal = core_next_ordinal(core),
        .tenant = batch->tenant,
        .source = AUDIT_SOURCE_GATEWAY,
        .action = audit_decision_names[decision],
        .sandbox_id = batch->sandbox_id,
        .time_ms = time_ms,
        .details = details,
    };
}

static void batch_append(struct core *core, struct batch *batch, enum audit_decision decision,
                         int64_t time_ms, json_t *details)
{
    struct waiting_event *event = NEW(struct waiting_event);

    event->record = gateway_record(core, batch, decision, time_ms, details);
    list_append(&batch->events, &event->node);
    batch->counts[decision]++;
}

/* Leaves the batch as it is, so that it can be written again. */
static int batch_write(struct core *core, struct batch *batch, struct error *error)
{
    if (batch->dropped > 0) {
        AUTO_JSON json_t *details = json_pack("{sI}", "count", (json_int_t)batch->dropped);
        const struct audit_record record =
            gateway_record(core, batch, AUDIT_DROPPED, clock_wall_ms(), details);

        if (store_insert_audit(core->store, &record, error) < 0)
            return -1;
    }
    LIST_EACH (event, &batch->events, struct waiting_event, node) {
        if (store_insert_audit(core->store, &event->record, error) < 0)
            return -1;
    }
    for (int i = 0; i < AUDIT_DECISION_END; i++) {
        if ((i == AUDIT_DROPPED ? batch->dropped : batch->counts[i]) > 0 &&
            store_trim_sandbox_audit(core->store, batch->sandbox_id, audit_decision_names[i],
                                     AUDIT_SANDBOX_EVENTS_MAX, error) < 0)
            return -1;
    }
    return 0;
}

/* Empties the list, unless it fails. */
static int write_batches(struct core *core, struct list *batches, struct error *error)
{
    if (list_is_empty(batches))
        return 0;
    int result = store_begin(core->store, SURVIVES_CRASH, error);
    LIST_EACH (batch, batches, struct batch, node) {
        if (result == 0)
            result = batch_write(core, batch, error);
    }
    if (store_end(core->store, result, error) < 0)
        return -1;
    free_batches(batches);
    return 0;
}

static void write_or_lose(struct core *core, struct list *batches)
{
    struct error error;

    if (write_batches(core, batches, &error) < 0)
        log_error("audit events were lost: %s", error.message);
    free_batches(batches);
}

static void on_batch_due(uv_timer_t *timer);

static void fall_behind(struct audit *audit, const struct error *error)
{
    if (!audit->is_behind)
        log_warning("audit events wait in memory: %s", error->message);
    audit->is_behind = true;
    uv_timer_start(&audit->timer, on_batch_due, AUDIT_RETRY_MS, 0);
}

static void write_or_keep(struct audit *audit)
{
    struct error error;

    if (write_batches(audit->core, &audit->batches, &error) < 0) {
        fall_behind(audit, &error);
    } else if (audit->is_behind) {
        audit->is_behind = false;
        audit->waiting_actions = 0;
        LIST_EACH (watcher, &audit->watchers, struct audit_watcher, node)
            watcher->on_event(watcher);
    }
}

static void on_batch_due(uv_timer_t *timer)
{
    write_or_keep(timer->data);
}

void audit_open(struct core *core)
{
    struct audit *audit = core->audit = NEW(struct audit);
    int64_t last = 0;
    struct error error;

    audit->core = core;
    list_init(&audit->batches);
    list_init(&audit->watchers);
    uv_timer_init(core->loop, &audit->timer);
    audit->timer.data = audit;
    /* The clock may have been set back. */
    if (store_last_audit_ordinal(core->store, &last, &error) < 0)
        log_error("cannot read the audit log: %s", error.message);
    core->last_ordinal = GREATER(core->last_ordinal, last);
}

void audit_close(struct core *core)
{
    struct audit *audit = TAKE(core->audit);

    if (!audit)
        return;
    write_or_lose(core, &audit->batches);
    LIST_EACH (watcher, &audit->watchers, struct audit_watcher, node)
        list_remove(&watcher->node);
    uv_close((uv_handle_t *)&audit->timer, handle_free_owner);
}

void audit_expire(struct core *core)
{
    struct store *store = core->store;
    struct error error;

    if (store_delete_audit_before(store, (clock_wall_ms() - AUDIT_LIFETIME_MS) * 1000, &error) <
            0 ||
        store_trim_tenants_audit(store, AUDIT_SOURCE_GATEWAY, AUDIT_TENANT_EVENTS_MAX, &error) <
            0 ||
        store_trim_tenants_audit(store, AUDIT_SOURCE_API, AUDIT_TENANT_EVENTS_MAX, &error) < 0)
        log_error("cannot expire audit events: %s", error.message);
}

int audit_watch(struct core *core, struct audit_watcher *watcher, struct error *error)
{
    int count = 0;

    if (!core->audit)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is stopping");
    LIST_EACH (other, &core->audit->watchers, struct audit_watcher, node)
        count += text_equal(other->tenant, watcher->tenant);
    if (count >= AUDIT_TENANT_WATCHERS_MAX)
        return FAIL(error, ERROR_BUSY, "%d clients follow this tenant's audit log already", count);
    list_append(&core->audit->watchers, &watcher->node);
    return 0;
}

static void tell_watchers(struct core *core, const char *tenant)
{
    if (!core->audit || core->audit->is_behind)
        return;
    LIST_EACH (watcher, &core->audit->watchers, struct audit_watcher, node) {
        if (text_equal(watcher->tenant, tenant))
            watcher->on_event(watcher);
    }
}

static json_t *details_of(const struct egress_message *event)
{
    const struct {
        const char *name;
        const char *text;
        size_t length_max;
    } members[] = {
        {"protocol", event->audit.protocol, 16}, {"host", event->audit.host, 255},
        {"method", event->audit.method, 32},     {"path", event->audit.path, AUDIT_TEXT_MAX},
        {"rule", event->audit.rule, 128},        {"secret", event->audit.secret, 128},
        {"reason", event->audit.reason, 256},
    };
    json_t *details = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
        AUTO_FREE char *text = xstrndup(members[i].text, members[i].length_max);

        text_make_printable(text);
        if (*text)
            json_object_set_new(details, members[i].name, json_string(text));
    }
    if (event->audit.port > 0 && event->audit.port <= UINT16_MAX)
        json_object_set_new(details, "port", json_integer(event->audit.port));
    return details;
}

static struct batch *batch_for(struct list *batches, const char *tenant, const char *sandbox_id)
{
    LIST_EACH (batch, batches, struct batch, node) {
        if (batch->sandbox_id && text_equal(batch->sandbox_id, sandbox_id))
            return batch;
    }

    struct batch *batch = batch_new(tenant, sandbox_id);
    list_append(batches, &batch->node);
    return batch;
}

void audit_gateway_event(struct core *core, const char *tenant, const char *sandbox_id,
                         const struct egress_message *event)
{
    struct audit *audit = core->audit;
    uint32_t decision = event->audit.decision;
    int64_t now = clock_wall_ms();
    struct list alone;

    if (decision >= AUDIT_DECISION_END)
        return;
    core->metrics.decisions[decision] += decision == AUDIT_DROPPED ? event->audit.count : 1;
    list_init(&alone);
    struct batch *batch = batch_for(audit ? &audit->batches : &alone, tenant, sandbox_id);
    /* A gateway queues its events while no server runs, so its own time is the better one. */
    int64_t time_ms = LESSER(GREATER(event->audit.time_ms, now - AUDIT_LIFETIME_MS), now);

    if (decision == AUDIT_DROPPED)
        batch->dropped += event->audit.count;
    else if (batch->counts[decision] == AUDIT_BATCH_EVENTS_MAX)
        batch->dropped++;
    else
        batch_append(core, batch, decision, time_ms, details_of(event));

    if (!audit)
        write_or_lose(core, &alone);
    else if (!uv_is_active((uv_handle_t *)&audit->timer))
        uv_timer_start(&audit->timer, on_batch_due, AUDIT_BATCH_MS, 0);
    tell_watchers(core, tenant);
}

/* Returns whether there was room. */
static bool keep_action(struct audit *audit, const struct audit_record *record)
{
    if (audit->waiting_actions == AUDIT_WAITING_ACTIONS_MAX)
        return false;

    struct batch *batch = batch_new(record->tenant, record->sandbox_id);
    struct waiting_event *event = NEW(struct waiting_event);

    event->record = *record;
    event->record.tenant = batch->tenant;
    event->record.sandbox_id = batch->sandbox_id;
    event->record.action = event->action = xstrdup(record->action);
    json_incref(record->details);
    list_append(&batch->events, &event->node);
    list_append(&audit->batches, &batch->node);
    audit->waiting_actions++;
    return true;
}

static int write_action(struct core *core, const struct audit_record *record, struct error *error)
{
    struct audit *audit = core->audit;

    if (audit && audit->is_behind && keep_action(audit, record))
        return 0;
    if (store_insert_audit(core->store, record, error) >= 0)
        return 0;
    if (!audit || !keep_action(audit, record))
        return -1;
    fall_behind(audit, error);
    return 0;
}

void audit_action(struct core *core, const char *tenant, const char *sandbox_id, const char *action,
                  json_t *details)
{
    const struct audit_record record = {
        .ordinal = core_next_ordinal(core),
        .tenant = tenant,
        .source = AUDIT_SOURCE_API,
        .action = action,
        .sandbox_id = sandbox_id,
        .time_ms = clock_wall_ms(),
        .details = details,
    };
    struct error error;

    if (write_action(core, &record, &error) < 0)
        log_error("the audit event %s was lost: %s", action, error.message);
    json_decref(details);
    tell_watchers(core, tenant);
}

static int64_t first_waiting_ordinal(const struct audit *audit)
{
    int64_t first = INT64_MAX;

    LIST_EACH (batch, &audit->batches, struct batch, node) {
        LIST_EACH (event, &batch->events, struct waiting_event, node)
            first = LESSER(first, event->record.ordinal);
    }
    return first;
}

int64_t audit_present(struct core *core)
{
    if (!core->audit)
        return core->last_ordinal;
    write_or_keep(core->audit);
    return LESSER(core->last_ordinal, first_waiting_ordinal(core->audit) - 1);
}

int audit_list(struct core *core, const struct audit_query *query, audit_visitor *visit,
               void *context, struct error *error)
{
    struct audit_query bounded = *query;

    if (core->audit)
        write_or_keep(core->audit);
    /* A follower that got past an event that still waits would never come back for it. */
    if (core->audit && query->is_oldest_first)
        bounded.before = LESSER(query->before, first_waiting_ordinal(core->audit));
    return store_list_audit(core->store, &bounded, visit, context, error);
}
