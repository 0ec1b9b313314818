#include "core/startup.h"

#include "base/clock.h"
#include "base/memory.h"
#include "core/blueprint.h"

#define START_TAG "start"
#define RETRY_DELAY_MS 250
#define CHECK_OUTPUT_MAX KIB(4)

/* At rest, a guest uses less than this of one CPU over a whole interval. */
#define REST_PERCENT 10
#define REST_INTERVAL_MS 1000
#define REST_WAIT_MAX_MS 20000

struct startup {
    struct vm *vm;
    struct release_config config;
    const struct startup_handler *handler;
    void *owner;
    bool is_over;

    struct guest_stream *start; /* while the start command runs */
    struct guest_stream *probe;
    uv_timer_t timer; /* for the next probe, or while there is one for the deadline */
    uint32_t timeout_s;
    int64_t begun_ms;

    bool port_is_open;
    struct buffer output; /* of the ready check that runs */
    struct buffer last_output;
    bool has_cpu_sample;
    uint64_t cpu_us;
};

static void on_closed(uv_handle_t *timer)
{
    struct startup *startup = timer->data;

    buffer_release(&startup->output);
    buffer_release(&startup->last_output);
    free(startup);
}

void startup_cancel(struct startup *startup)
{
    if (!startup)
        return;
    startup->is_over = true;
    guest_stream_close(startup->start);
    guest_stream_close(startup->probe);
    uv_close((uv_handle_t *)&startup->timer, on_closed);
}

static void finish(struct startup *startup, const struct error *error)
{
    if (startup->is_over)
        return;
    startup_cancel(startup);
    startup->handler->on_done(startup->owner, error);
}

static void report(const struct startup *startup, struct span bytes)
{
    if (startup->handler->on_output && bytes.length > 0)
        startup->handler->on_output(startup->owner, bytes);
}

static void report_check(struct startup *startup)
{
    if (!span_equal(buffer_span(&startup->output), buffer_span(&startup->last_output)))
        report(startup, buffer_span(&startup->output));
    buffer_release(&startup->last_output);
    startup->last_output = startup->output;
    startup->output = (struct buffer){0};
}

static bool awaits_port(const struct startup *startup)
{
    return startup->config.ready_port != 0 && !startup->port_is_open;
}

static int64_t time_left_ms(const struct startup *startup)
{
    return startup->begun_ms + SECONDS_IN_MS(startup->timeout_s) - clock_monotonic_ms();
}

static void time_out(uv_timer_t *timer)
{
    struct startup *startup = timer->data;
    struct error error;

    if (awaits_port(startup))
        error_set(&error, ERROR_PRECONDITION, "nothing listened on port %u within %u s",
                  startup->config.ready_port, startup->timeout_s);
    else
        error_set(&error, ERROR_PRECONDITION, "the ready check did not pass within %u s",
                  startup->timeout_s);
    report_check(startup);
    finish(startup, &error);
}

static void probe(uv_timer_t *timer);

static void probe_after(struct startup *startup, int64_t delay_ms)
{
    if (startup->is_over)
        return;
    guest_stream_close(TAKE(startup->probe));
    uv_timer_start(&startup->timer, time_left_ms(startup) > delay_ms ? probe : time_out,
                   (uint64_t)delay_ms, 0);
}

static void on_probe_failure(void *owner, const struct error *error)
{
    struct startup *startup = owner;

    startup->probe = NULL;
    if (awaits_port(startup) && error->code == ERROR_NOT_FOUND)
        probe_after(startup, RETRY_DELAY_MS);
    else
        finish(startup, error);
}

static void on_connected(void *owner, UNUSED const struct message *message)
{
    struct startup *startup = owner;

    startup->port_is_open = true;
    if (startup->config.ready)
        probe_after(startup, 0);
    else
        finish(startup, NULL);
}

static void on_check_message(void *owner, const struct message *message)
{
    struct startup *startup = owner;

    if (message->type == MESSAGE_OUTPUT) {
        buffer_append_span(&startup->output, message->output.bytes);
        if (startup->output.length > CHECK_OUTPUT_MAX)
            buffer_consume(&startup->output, startup->output.length - CHECK_OUTPUT_MAX);
    } else if (message->type == MESSAGE_EXITED) {
        report_check(startup);
        if (message->exited.code == 0)
            finish(startup, NULL);
        else
            probe_after(startup, RETRY_DELAY_MS);
    }
}

static void on_usage(void *owner, const struct message *message)
{
    struct startup *startup = owner;

    if (message->type != MESSAGE_USAGE)
        return;

    uint64_t used_ms = (message->usage.cpu_us - startup->cpu_us) / 1000;
    bool rests = startup->has_cpu_sample && used_ms < REST_INTERVAL_MS * REST_PERCENT / 100;
    startup->has_cpu_sample = true;
    startup->cpu_us = message->usage.cpu_us;
    if (rests || clock_monotonic_ms() - startup->begun_ms > REST_WAIT_MAX_MS ||
        time_left_ms(startup) < (int64_t)2 * REST_INTERVAL_MS)
        finish(startup, NULL);
    else
        probe_after(startup, REST_INTERVAL_MS);
}

static void probe(uv_timer_t *timer)
{
    static const struct guest_handler port = {on_connected, .on_failure = on_probe_failure};
    static const struct guest_handler check = {on_check_message, .on_failure = on_probe_failure};
    static const struct guest_handler usage = {on_usage, .on_failure = on_probe_failure};
    struct startup *startup = timer->data;
    struct message connect = {MESSAGE_CONNECT, .connect = {startup->config.ready_port}};
    struct vm *vm = startup->vm;

    if (awaits_port(startup))
        startup->probe = vm_open_stream(vm, &connect, &port, startup);
    else if (startup->config.ready)
        startup->probe = vm_spawn(vm, startup->config.ready, NULL, &check, startup);
    else
        startup->probe = vm_open_stream(vm, &(struct message){MESSAGE_GET_USAGE}, &usage, startup);
    uv_timer_start(timer, time_out, (uint64_t)GREATER(time_left_ms(startup), 0), 0);
}

static void on_start_message(void *owner, const struct message *message)
{
    struct startup *startup = owner;
    struct error error;

    if (message->type == MESSAGE_STARTED && !startup->probe) {
        probe_after(startup, 0);
    } else if (message->type == MESSAGE_OUTPUT) {
        report(startup, message->output.bytes);
    } else if (message->type == MESSAGE_EXITED && message->exited.code == 0) {
        guest_stream_close(TAKE(startup->start));
    } else if (message->type == MESSAGE_EXITED) {
        error_set(&error, ERROR_PRECONDITION, "the start command exited with %u",
                  message->exited.code);
        finish(startup, &error);
    }
}

static void on_start_failure(void *owner, const struct error *error)
{
    struct startup *startup = owner;
    struct error failure = *error;

    startup->start = NULL;
    error_wrap(&failure, "cannot run the start command");
    finish(startup, &failure);
}

struct startup *startup_begin(struct vm *vm, uint32_t timeout_s,
                              const struct startup_handler *handler, void *owner)
{
    static const struct guest_handler start = {on_start_message, .on_failure = on_start_failure};
    struct release_config config = blueprint_config(vm->source.blueprint);

    if (!config.start && !config.ready && !config.ready_port)
        return NULL;

    struct startup *startup = NEW(struct startup);
    *startup = (struct startup){
        vm, config, handler, owner, .timeout_s = timeout_s, .begun_ms = clock_monotonic_ms()};
    uv_timer_init(vm->core->loop, &startup->timer);
    startup->timer.data = startup;
    if (config.start) {
        startup->start = vm_spawn(vm, config.start, START_TAG, &start, startup);
        uv_timer_start(&startup->timer, time_out, (uint64_t)time_left_ms(startup), 0);
    } else {
        probe_after(startup, 0);
    }
    return startup;
}
