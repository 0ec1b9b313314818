#include "core/egress.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/audit.h"
#include "core/authority.h"
#include "core/egress_link.h"
#include "core/egress_parts.h"
#include "core/vm.h"

#define CONFIGURE_TIMEOUT_MS 30000
#define FINISH_TIMEOUT_MS 10000
/* Each configuration brings a new intermediate, so a server may be away for this long. */
#define RENEWAL_INTERVAL_MS (AUTHORITY_INTERMEDIATE_LIFETIME_MS / 2)
/* The delay doubles while a pair keeps ending young. */
#define RESTART_DELAY_MIN_MS 500
#define RESTART_DELAY_MAX_MS 30000
#define YOUTH_MS 60000

enum egress_state {
    EGRESS_OFF,        /* neither runs; the timer may be waiting to start them */
    EGRESS_CONNECTING, /* a configuration is on its way; the timer is its deadline */
    EGRESS_ON,         /* the timer renews it */
    EGRESS_FINISHING,  /* the gateway is sending its last events; the timer is its deadline */
    EGRESS_STOPPING,
};

struct egress {
    struct sandbox *sandbox; /* NULL once closed */
    enum egress_state state;
    uv_timer_t timer;
    unsigned references; /* the timer, and each call to the launcher */

    struct egress_link *links[PART_COUNT];
    uint32_t serial; /* of the last configuration sent */
    uint32_t confirmed[PART_COUNT];
    bool is_stale; /* something has changed since */
    bool is_ending;
    struct list waiters;
    struct egress_message counters;

    struct error failure; /* why they are being stopped; its code is 0 if on purpose */
    int64_t started_ms;
    uint64_t restart_delay_ms;
};

static void on_timer(uv_timer_t *timer);
static void advance(struct egress *egress);

/* Returns whether it is still open. */
static bool unreference(struct egress *egress)
{
    if (--egress->references > 0)
        return egress->sandbox != NULL;
    free(egress);
    return false;
}

/* A waiter may add others, or close the egress. */
static void wake_waiters(struct egress *egress, const struct error *error)
{
    struct list woken;

    list_init(&woken);
    LIST_EACH (waiter, &egress->waiters, struct egress_waiter, node) {
        list_remove(&waiter->node);
        list_append(&woken, &waiter->node);
    }
    for (struct egress_waiter *waiter; (waiter = LIST_FIRST(&woken, struct egress_waiter, node));) {
        list_remove(&waiter->node);
        waiter->on_done(waiter, error);
    }
}

static void close_links(struct egress *egress)
{
    for (enum egress_part part = 0; part < PART_COUNT; part++) {
        egress_link_close(egress->links[part]);
        egress->links[part] = NULL;
    }
}

static void on_stopped(void *context, UNUSED const struct error *error)
{
    struct egress *egress = context;

    if (!unreference(egress))
        return;
    egress->state = EGRESS_OFF;
    if (egress->is_stale) {
        advance(egress);
        return;
    }

    struct error failure = egress->failure;
    if (failure.code) {
        bool was_young = clock_monotonic_ms() - egress->started_ms < YOUTH_MS;
        egress->restart_delay_ms =
            was_young ? LESSER(2 * egress->restart_delay_ms, RESTART_DELAY_MAX_MS) : 0;
        egress->restart_delay_ms = GREATER(egress->restart_delay_ms, RESTART_DELAY_MIN_MS);
        uv_timer_start(&egress->timer, on_timer, egress->restart_delay_ms, 0);
    }
    wake_waiters(egress, failure.code ? &failure : NULL);
}

/* `failure` is NULL when the sandbox is to have no network. */
static void stop(struct egress *egress, const struct error *failure)
{
    struct sandbox *sandbox = egress->sandbox;

    if (failure)
        log_warning("%s has no network for now: %s", sandbox->record.id, failure->message);
    close_links(egress);
    uv_timer_stop(&egress->timer);
    egress->state = EGRESS_STOPPING;
    egress->failure = failure ? *failure : (struct error){0};
    egress->references++;
    launcher_call(sandbox->core->launcher,
                  (struct launch_message){LAUNCH_STOP_NETWORK, .id = sandbox->record.id}, NULL, 0,
                  on_stopped, egress);
}

static enum egress_part part_of(const struct egress *egress, const struct egress_link *link)
{
    return link == egress->links[PART_GATEWAY] ? PART_GATEWAY : PART_DIALER;
}

static void on_configured(struct egress *egress, enum egress_part part,
                          const struct egress_message *message)
{
    struct error error;

    if (message->configured.problem[0]) {
        error_set(&error, ERROR_UNAVAILABLE, "the %s refused its configuration: %s",
                  egress_part_name(part), message->configured.problem);
        text_make_printable(error.message);
        stop(egress, &error);
        return;
    }
    egress->confirmed[part] = message->serial;
    if (egress->state != EGRESS_CONNECTING || egress->confirmed[PART_DIALER] != egress->serial ||
        egress->confirmed[PART_GATEWAY] != egress->serial)
        return;

    egress->state = EGRESS_ON;
    uv_timer_start(&egress->timer, on_timer, RENEWAL_INTERVAL_MS, 0);
    if (egress->is_stale)
        advance(egress);
    else
        wake_waiters(egress, NULL);
}

static void on_message(void *owner, struct egress_link *link, const struct egress_message *message)
{
    struct egress *egress = owner;
    const struct sandbox *sandbox = egress->sandbox;

    if (message->type == EGRESS_CONFIGURED)
        on_configured(egress, part_of(egress, link), message);
    else if (message->type == EGRESS_AUDIT)
        audit_gateway_event(sandbox->core, sandbox->record.tenant, sandbox->record.id, message);
    else if (message->type == EGRESS_COUNTERS)
        egress->counters = *message;
}

static void on_loss(void *owner, struct egress_link *link)
{
    struct egress *egress = owner;
    struct error cause;

    if (egress->state == EGRESS_FINISHING) {
        stop(egress, NULL);
        return;
    }
    egress_part_explain_end(egress->sandbox->record.id, part_of(egress, link), &cause);
    stop(egress, &cause);
}

static int connect_links(struct egress *egress, struct error *error)
{
    static const struct egress_link_handler handler = {on_message, on_loss};

    egress->started_ms = clock_monotonic_ms();
    for (enum egress_part part = 0; part < PART_COUNT; part++) {
        AUTO_FREE char *path = egress_part_socket(egress->sandbox->record.id, part);

        egress->links[part] = egress_link_open(egress->timer.loop, path, &handler, egress, error);
        if (!egress->links[part])
            return -1;
    }
    return 0;
}

static int configure(struct egress *egress, struct error *error)
{
    egress->state = EGRESS_CONNECTING;
    egress->serial++;
    uv_timer_start(&egress->timer, on_timer, CONFIGURE_TIMEOUT_MS, 0);
    for (enum egress_part part = 0; part < PART_COUNT; part++) {
        AUTO_JSON json_t *configuration = egress_part_configuration(egress->sandbox, part, error);

        if (!configuration ||
            egress_link_configure(egress->links[part], egress->serial, configuration, error) < 0)
            return -1;
    }
    return 0;
}

static void on_launched(void *context, const struct error *error)
{
    struct egress *egress = context;

    if (unreference(egress) && error && egress->state != EGRESS_STOPPING)
        stop(egress, error);
}

static int launch(struct egress *egress, struct error *error)
{
    const struct sandbox *sandbox = egress->sandbox;

    if (egress_parts_launch(sandbox->core, sandbox->record.id, on_launched, egress,
                            &egress->references, error) < 0)
        return -1;
    return connect_links(egress, error);
}

/* Killed at once, a gateway would take its queued audit events with it. */
static void finish(struct egress *egress)
{
    if (egress->state == EGRESS_OFF) {
        stop(egress, NULL);
        return;
    }
    egress->state = EGRESS_FINISHING;
    egress_link_close(TAKE(egress->links[PART_DIALER]));
    egress_link_finish(egress->links[PART_GATEWAY]);
    uv_timer_start(&egress->timer, on_timer, FINISH_TIMEOUT_MS, 0);
}

/* Acts on the sandbox's record as it is now. Nothing is under way. */
static void advance(struct egress *egress)
{
    const struct sandbox_record *record = &egress->sandbox->record;
    struct error error;

    egress->is_stale = false;
    if (!record->network_policy || egress->is_ending)
        finish(egress);
    else if ((egress->state == EGRESS_OFF && launch(egress, &error) < 0) ||
             configure(egress, &error) < 0)
        stop(egress, &error);
}

static void on_timer(uv_timer_t *timer)
{
    struct egress *egress = timer->data;
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "the gateway or its dialer did not answer in time");
    if (egress->state == EGRESS_CONNECTING)
        stop(egress, &error);
    else if (egress->state == EGRESS_FINISHING)
        stop(egress, NULL);
    else
        advance(egress);
}

static struct egress *egress_new(struct sandbox *sandbox)
{
    struct egress *egress = NEW(struct egress);

    egress->sandbox = sandbox;
    egress->references = 1;
    list_init(&egress->waiters);
    uv_timer_init(sandbox->core->loop, &egress->timer);
    egress->timer.data = egress;
    return egress;
}

static void on_standing_by(UNUSED void *context, const struct error *error)
{
    if (error)
        log_warning("cannot start a network ahead of time: %s", error->message);
}

void egress_stand_by(struct vm *vm)
{
    struct error error;

    vm->has_standby_egress = true;
    vm->standby_host_files = egress_host_files();
    if (egress_parts_launch(vm->core, vm->id, on_standing_by, NULL, &(unsigned){0}, &error) < 0)
        on_standing_by(NULL, &error);
}

void egress_take_standby(struct sandbox *sandbox)
{
    struct error ignored;

    if (!sandbox->vm->has_standby_egress)
        return;
    CHECK(!sandbox->egress);
    sandbox->vm->has_standby_egress = false;

    struct egress *egress = sandbox->egress = egress_new(sandbox);
    egress->state = EGRESS_ON;
    if (!sandbox->record.network_policy || sandbox->vm->standby_host_files != egress_host_files() ||
        connect_links(egress, &ignored) < 0)
        stop(egress, NULL);
}

void egress_update(struct sandbox *sandbox, struct egress_waiter *waiter)
{
    if (!sandbox->egress)
        sandbox->egress = egress_new(sandbox);

    struct egress *egress = sandbox->egress;
    list_append(&egress->waiters, &waiter->node);
    if (egress->state == EGRESS_OFF || egress->state == EGRESS_ON)
        advance(egress);
    else
        egress->is_stale = true;
}

void egress_finish(struct sandbox *sandbox, struct egress_waiter *waiter)
{
    sandbox->egress->is_ending = true;
    egress_update(sandbox, waiter);
}

void egress_adopt(struct sandbox *sandbox)
{
    struct egress *egress = egress_new(sandbox);
    struct error error;
    bool is_connected = connect_links(egress, &error) == 0;

    sandbox->egress = egress;
    if (!sandbox->record.network_policy) {
        /* The last server may have recorded that the network is gone, and died before ending it. */
        egress->state = is_connected ? EGRESS_ON : EGRESS_OFF;
        finish(egress);
    } else if (!is_connected || configure(egress, &error) < 0) {
        stop(egress, &error);
    }
}

static void on_timer_closed(uv_handle_t *handle)
{
    unreference(handle->data);
}

void egress_close(struct sandbox *sandbox)
{
    struct egress *egress = TAKE(sandbox->egress);
    struct error error;

    if (!egress)
        return;
    close_links(egress);
    egress->sandbox = NULL;
    uv_close((uv_handle_t *)&egress->timer, on_timer_closed);
    error_set(&error, ERROR_UNAVAILABLE, "the sandbox or the server is stopping");
    wake_waiters(egress, &error);
}

const struct egress_message *egress_counters(const struct sandbox *sandbox)
{
    const struct egress *egress = sandbox->egress;

    return egress && egress->links[PART_GATEWAY] ? &egress->counters : NULL;
}
