#include "guest/process_requests.h"

#include "base/memory.h"
#include "guest/process_io.h"

/* An exchange that lasts: SPAWN, ATTACH, STDIN, INPUT or SIGNAL. */
struct follower {
    struct exchange exchange;
    struct process *process; /* NULL while a SPAWN still arrives */
    struct process_waiter waiter;

    struct buffer request; /* SPAWN, encoded */
    struct buffer strings;

    struct journal_reader reader;
    uint64_t wanted_after;
    uint64_t actual_after;
    bool has_sent_start;

    struct process_waiter turn; /* INPUT's place among the writers */
    bool closes_input;
};

static struct follower *follower_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct follower, exchange);
}

static struct process_waiter *first_writer(const struct process *process)
{
    return LIST_FIRST(&process->writers, struct process_waiter, node);
}

static void give_up_turn(struct follower *follower)
{
    if (list_is_empty(&follower->turn.node))
        return;
    list_remove(&follower->turn.node);

    struct process_waiter *next = first_writer(follower->process);
    if (next)
        stream_mark_ready(next->stream);
}

static void release_follower(struct exchange *exchange)
{
    struct follower *follower = follower_of(exchange);

    list_remove(&follower->waiter.node);
    give_up_turn(follower);
    journal_detach(&follower->reader);
    if (follower->process)
        process_pace_output(follower->process);
    buffer_release(&follower->request);
    buffer_release(&follower->strings);
    free(follower);
}

static struct follower *follower_new(struct stream *stream,
                                     enum progress (*advance)(struct exchange *, struct error *))
{
    struct follower *follower = NEW(struct follower);

    follower->exchange = (struct exchange){advance, release_follower, stream};
    follower->waiter.stream = stream;
    list_init(&follower->waiter.node);
    follower->turn.stream = stream;
    list_init(&follower->turn.node);
    list_init(&follower->reader.node);
    return follower;
}

static void follow(struct follower *follower, struct process *process)
{
    follower->process = process;
    list_append(&process->waiters, &follower->waiter.node);
}

static void follow_output(struct follower *follower, struct process *process, uint64_t after)
{
    follow(follower, process);
    follower->wanted_after = after;
    if (after == ATTACH_FROM_NOW)
        after = process->journal.last_sequence;
    follower->actual_after = journal_attach(&process->journal, &follower->reader, after);
}

/* A stream's first two messages always fit its window. */
static void send_start(struct follower *follower)
{
    struct stream *stream = follower->exchange.stream;
    const struct process *process = follower->process;

    stream_send(stream, &(struct message){MESSAGE_STARTED,
                                          .started = {process->pid, process->is_terminal}});
    if (follower->actual_after != follower->wanted_after)
        stream_send(stream, &(struct message){MESSAGE_GAP, .gap = {follower->actual_after}});
    follower->has_sent_start = true;
}

static enum progress advance_output(struct exchange *exchange, struct error *error)
{
    struct follower *follower = follower_of(exchange);
    struct process *process = follower->process;
    struct stream *stream = exchange->stream;

    if (process->failure) {
        *error = *process->failure;
        return PROGRESS_FAILED;
    }
    if (process->report.fd >= 0 || stream->peer_closed)
        return PROGRESS_WAITING;
    if (!follower->has_sent_start)
        send_start(follower);
    for (const struct chunk *chunk;
         stream_can_send(stream) && (chunk = journal_take(&follower->reader));) {
        struct span bytes = span_of(chunk->bytes, chunk->length);
        stream_send(stream, &(struct message){MESSAGE_OUTPUT, .output = {chunk->sequence,
                                                                         chunk->is_stderr, bytes}});
    }
    process_pace_output(process);
    if (follower->reader.next || !process_output_is_complete(process))
        return PROGRESS_WAITING;
    return reply_with(
        stream, &(struct message){MESSAGE_EXITED, .exited = {process->status, process->code}});
}

static enum progress start_and_attach(struct follower *follower, struct error *error)
{
    struct message request;

    CHECK(message_decode(buffer_span(&follower->request), &request));
    struct process *process = process_find(request.spawn.id);
    if (!process)
        process = process_start(&request, buffer_span(&follower->strings), error);
    if (!process)
        return PROGRESS_FAILED;

    buffer_release(&follower->request);
    buffer_release(&follower->strings);
    follow_output(follower, process, 0);
    follower->exchange.advance = advance_output;
    return advance_output(&follower->exchange, error);
}

static enum progress advance_spawn(struct exchange *exchange, struct error *error)
{
    struct follower *follower = follower_of(exchange);
    struct message message;
    enum progress progress;

    while ((progress = peek_data(exchange->stream, &message, error)) == PROGRESS_DONE) {
        if (message.type == MESSAGE_END) {
            stream_consume(exchange->stream);
            return start_and_attach(follower, error);
        }
        if (follower->strings.length + message.data.length > SPAWN_STRINGS_MAX)
            return FAIL(error, ERROR_INVALID, "the arguments and environment exceed %zu bytes",
                        SPAWN_STRINGS_MAX);
        buffer_append_span(&follower->strings, message.data);
        stream_consume(exchange->stream);
    }
    return progress;
}

enum progress handle_spawn(struct stream *stream, const struct message *request,
                           struct error *error)
{
    if (strlen(request->spawn.id) > PROCESS_ID_MAX)
        return FAIL(error, ERROR_INVALID, "the process id exceeds %d bytes", PROCESS_ID_MAX);

    struct follower *follower = follower_new(stream, advance_spawn);
    message_encode(request, &follower->request);
    return exchange_begin(&follower->exchange);
}

enum progress handle_attach(struct stream *stream, const struct message *request,
                            struct error *error)
{
    struct process *process = process_select(&request->attach.process, true, error);
    if (!process)
        return PROGRESS_FAILED;

    struct follower *follower = follower_new(stream, advance_output);
    follow_output(follower, process, request->attach.after);
    return exchange_begin(&follower->exchange);
}

static int write_input(struct process *process, struct span bytes, struct error *error)
{
    if (!process_input_is_open(process))
        return FAIL(error, ERROR_CONFLICT, "the standard input of the process is closed");
    process_write_input(process, bytes);
    return 0;
}

/* A DATA is taken whole or not at all, so its OK tells the server exactly what was accepted. */
static enum progress advance_stdin(struct exchange *exchange, struct error *error)
{
    struct process *process = follower_of(exchange)->process;
    struct stream *stream = exchange->stream;
    struct message message;
    enum progress progress;

    while ((progress = peek_data(stream, &message, error)) == PROGRESS_DONE) {
        if (process->pending_input.length > 0 || !stream_can_send(stream))
            return PROGRESS_WAITING;
        if (message.type == MESSAGE_END) {
            process_end_input(process);
            return reply_ok(stream);
        }
        if (write_input(process, message.data, error) < 0)
            return PROGRESS_FAILED;
        stream_consume(stream);
        stream_send(stream, &(struct message){.type = MESSAGE_OK});
    }
    return progress;
}

enum progress handle_stdin(struct stream *stream, const struct message *request,
                           struct error *error)
{
    struct process *process = process_select(&request->target, false, error);
    if (!process)
        return PROGRESS_FAILED;

    struct follower *follower = follower_new(stream, advance_stdin);
    follow(follower, process);
    return exchange_begin(&follower->exchange);
}

static enum progress advance_input(struct exchange *exchange, struct error *error)
{
    struct follower *follower = follower_of(exchange);
    struct process *process = follower->process;
    struct message message;
    enum progress progress;

    if (first_writer(process) != &follower->turn)
        return PROGRESS_WAITING;
    while ((progress = peek_data(exchange->stream, &message, error)) == PROGRESS_DONE) {
        if (message.type == MESSAGE_END) {
            if (follower->closes_input)
                process_end_input(process);
            return reply_ok(exchange->stream);
        }
        if (process->pending_input.length > 0)
            return PROGRESS_WAITING;
        if (write_input(process, message.data, error) < 0)
            return PROGRESS_FAILED;
        stream_consume(exchange->stream);
    }
    return progress;
}

enum progress handle_input(struct stream *stream, const struct message *request,
                           struct error *error)
{
    struct process *process = process_select(&request->input.process, false, error);
    if (!process)
        return PROGRESS_FAILED;
    if (request->input.is_for_terminal != process->is_terminal)
        return FAIL(error, ERROR_PRECONDITION, "the process has %s",
                    process->is_terminal ? "a terminal, and no pipe as its standard input"
                                         : "no terminal");

    struct follower *follower = follower_new(stream, advance_input);
    follow(follower, process);
    follower->closes_input = request->input.closes;
    list_append(&process->writers, &follower->turn.node);
    return exchange_begin(&follower->exchange);
}

static enum progress advance_to_exit(struct exchange *exchange, UNUSED struct error *error)
{
    return follower_of(exchange)->process->status ? reply_ok(exchange->stream) : PROGRESS_WAITING;
}

enum progress handle_signal(struct stream *stream, const struct message *request,
                            struct error *error)
{
    struct process *process = process_select(&request->signal.process, false, error);

    if (!process ||
        process_signal(process, request->signal.number, request->signal.whole_tree, error) < 0)
        return PROGRESS_FAILED;
    if (!request->signal.awaits_exit)
        return reply_ok(stream);

    struct follower *follower = follower_new(stream, advance_to_exit);
    follow(follower, process);
    return exchange_begin(&follower->exchange);
}

enum progress handle_resize(struct stream *stream, const struct message *request,
                            struct error *error)
{
    struct process *process = process_select(&request->resize.process, false, error);

    if (!process)
        return PROGRESS_FAILED;
    if (!process->is_terminal)
        return FAIL(error, ERROR_INVALID, "the process has no terminal");
    if (process->status)
        return FAIL(error, ERROR_CONFLICT, "the process has exited");
    if (terminal_resize(process->outputs[0].watch.fd, request->resize.columns, request->resize.rows,
                        error) < 0)
        return PROGRESS_FAILED;
    return reply_ok(stream);
}
