#include "guest/process_io.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/ttydefaults.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "guest/sentry.h"

/* Above what the kernel buffers in a terminal, for which FIONREAD tells only a part. */
#define TERMINAL_BUFFER_MAX KIB(128)

static uint8_t scratch[MESSAGE_DATA_MAX];

static ssize_t read_scratch(const struct watch *watch, size_t limit)
{
    sentry_alert();
    return read(watch->fd, scratch, LESSER(sizeof(scratch), limit));
}

static bool is_end(ssize_t got)
{
    return got == 0 || (got < 0 && errno != EAGAIN);
}

static void on_discard_ready(struct watch *watch)
{
    if (is_end(read_scratch(watch, SIZE_MAX))) {
        watch_close(watch);
        free(watch);
    }
}

/* Background processes may still hold the other end. Closing ours would send them SIGPIPE. */
static void discard_the_rest(struct output *output)
{
    struct watch *discard = NEW(struct watch);

    watch_set(&output->watch, 0);
    *discard = (struct watch){.fd = fd_take(&output->watch.fd), .on_ready = on_discard_ready};
    watch_set(discard, EPOLLIN);
}

static void read_output(struct output *output)
{
    struct process *process = output->process;
    ssize_t got = read_scratch(&output->watch, output->remaining);

    if (got > 0) {
        journal_append(&process->journal, output->is_stderr, span_of(scratch, (size_t)got));
        output->remaining -= (size_t)got;
    }
    if (output->remaining == 0 || (process->status && got < 0 && errno == EAGAIN))
        discard_the_rest(output);
    else if (is_end(got))
        watch_close(&output->watch);
    process_wake(process);
}

static void on_output_ready(struct watch *watch)
{
    /* This wakes the readers, which pace the output once they have taken what they can. */
    read_output(CONTAINER_OF(watch, struct output, watch));
}

void process_pace_output(struct process *process)
{
    for (size_t i = 0; i < ARRAY_SIZE(process->outputs); i++) {
        struct output *output = &process->outputs[i];

        /* After the exit no event need come: finding nothing to read is what ends the output. */
        while (process->status && output->watch.fd >= 0 && journal_is_read(&process->journal))
            read_output(output);
        watch_set(&output->watch,
                  !process->status && journal_is_read(&process->journal) ? EPOLLIN : 0);
    }
}

bool process_output_is_complete(const struct process *process)
{
    return process->status && process->outputs[0].watch.fd < 0 && process->outputs[1].watch.fd < 0;
}

static void close_input(struct process *process)
{
    watch_close(&process->input);
    buffer_release(&process->pending_input);
}

static void flush_input(struct process *process)
{
    struct span pending = buffer_span(&process->pending_input);

    sentry_alert();
    ssize_t written = write(process->input.fd, pending.data, pending.length);
    bool is_broken = written < 0 && errno != EAGAIN;
    if (written > 0)
        buffer_consume(&process->pending_input, (size_t)written);
    if (is_broken || (process->input_ends && process->pending_input.length == 0))
        close_input(process);
    watch_set(&process->input, process->pending_input.length > 0 ? EPOLLOUT : 0);
}

static void on_input_ready(struct watch *watch)
{
    struct process *process = CONTAINER_OF(watch, struct process, input);

    flush_input(process);
    process_wake(process);
}

bool process_input_is_open(const struct process *process)
{
    return process->input.fd >= 0 && !process->input_ends;
}

void process_write_input(struct process *process, struct span bytes)
{
    if (bytes.length == 0)
        return;
    uint8_t last = bytes.data[bytes.length - 1];
    process->input_is_midway = last != '\n' && last != '\r';
    buffer_append_span(&process->pending_input, bytes);
    flush_input(process);
}

void process_end_input(struct process *process)
{
    if (!process_input_is_open(process))
        return;
    if (process->is_terminal) {
        /* A terminal has no end, only Ctrl-D, and the first one just delivers a partial line. */
        static const uint8_t keys[] = {CEOF, CEOF};
        buffer_append(&process->pending_input, keys, process->input_is_midway ? 2 : 1);
        process->input_is_midway = false;
    } else {
        process->input_ends = true;
    }
    flush_input(process);
}

void process_io_open(struct process *process, const struct spawned *spawned)
{
    const int fds[] = {spawned->output, spawned->errors};

    process->is_terminal = spawned->terminal >= 0;
    process->terminal = spawned->terminal;
    process->input = (struct watch){.fd = spawned->input, .on_ready = on_input_ready};
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        process->outputs[i] = (struct output){
            .watch = {.fd = fds[i], .on_ready = on_output_ready},
            .process = process,
            .is_stderr = i == 1,
            .remaining = SIZE_MAX,
        };
    }
    process_pace_output(process);
}

void process_io_on_exit(struct process *process)
{
    sentry_alert();
    close_input(process);
    fd_close(&process->terminal);
    for (size_t i = 0; i < ARRAY_SIZE(process->outputs); i++) {
        struct output *output = &process->outputs[i];
        int buffered = TERMINAL_BUFFER_MAX;

        if (output->watch.fd < 0)
            continue;
        if (!process->is_terminal)
            CHECK(ioctl(output->watch.fd, FIONREAD, &buffered) == 0);
        output->remaining = (size_t)buffered;
    }
    process_pace_output(process);
}
