#include "guest/process_requests.h"

#include "base/memory.h"
#include "guest/process_io.h"

#define PROCESS_MESSAGE_MAX (PROCESS_ID_MAX + 64)

_Static_assert(STREAM_WINDOW / PROCESS_MESSAGE_MAX >= PROCESSES_RUNNING_MAX,
               "the answer to PROCESSES needs no further credit");

/* An exchange that lasts: SPAWN, ATTACH or STDIN. */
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
};

static struct follower *follower_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct follower, exchange);
}

static void release_follower(struct exchange *exchange)
{
    struct follower *follower = follower_of(exchange);

    list_remove(&follower->waiter.node);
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
    follower->actual_after = journal_attach(&process->journal, &follower->reader, after);
}

static struct process *find(const char *id, struct error *error)
{
    struct process *process = process_find(id);

    if (process && !process->failure)
        return process;
    if (process)
        error_set(error, ERROR_NOT_FOUND, "%s never started: %s", id, process->failure->message);
    else
        error_set(error, ERROR_NOT_FOUND, "the sandbox has no process %s", id);
    return NULL;
}

/* A stream's first two messages always fit its window. */
static void send_start(struct follower *follower)
{
    struct stream *stream = follower->exchange.stream;

    stream_send(stream, &(struct message){MESSAGE_STARTED, .started = {follower->process->pid}});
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
    struct process *process = find(request->attach.id, error);
    if (!process)
        return PROGRESS_FAILED;

    struct follower *follower = follower_new(stream, advance_output);
    follow_output(follower, process, request->attach.after);
    return exchange_begin(&follower->exchange);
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
        if (!process_input_is_open(process))
            return FAIL(error, ERROR_CONFLICT, "the standard input of the process is closed");
        process_write_input(process, message.data);
        stream_consume(stream);
        stream_send(stream, &(struct message){.type = MESSAGE_OK});
    }
    return progress;
}

enum progress handle_stdin(struct stream *stream, const struct message *request,
                           struct error *error)
{
    struct process *process = find(request->target.id, error);
    if (!process)
        return PROGRESS_FAILED;

    struct follower *follower = follower_new(stream, advance_stdin);
    follow(follower, process);
    return exchange_begin(&follower->exchange);
}

enum progress handle_signal(struct stream *stream, const struct message *request,
                            struct error *error)
{
    struct process *process = find(request->signal.id, error);

    if (!process ||
        process_signal(process, request->signal.number, request->signal.whole_tree, error) < 0)
        return PROGRESS_FAILED;
    return reply_ok(stream);
}

enum progress handle_resize(struct stream *stream, const struct message *request,
                            struct error *error)
{
    struct process *process = find(request->resize.id, error);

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

static struct message describe(const struct process *process)
{
    return (struct message){MESSAGE_PROCESS,
                            .process = {process->id, process->pid, process->status, process->code,
                                        process->signal, process->ended_ms}};
}

enum progress handle_get_process(struct stream *stream, const struct message *request,
                                 struct error *error)
{
    const struct process *process = find(request->target.id, error);
    if (!process)
        return PROGRESS_FAILED;

    struct message reply = describe(process);
    return reply_with(stream, &reply);
}

enum progress handle_processes(struct stream *stream, UNUSED const struct message *request,
                               UNUSED struct error *error)
{
    LIST_EACH (process, processes_running(), struct process, node) {
        struct message reply = describe(process);
        if (!process->failure)
            stream_send(stream, &reply);
    }
    return reply_ok(stream);
}
