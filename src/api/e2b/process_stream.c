#include "api/e2b/process_stream.h"

#include <ctype.h>
#include <signal.h>

#include "api/e2b/describe.h"
#include "api/e2b/process_fields.h"
#include "base/clock.h"
#include "base/memory.h"
#include "core/attachment.h"

#define EXIT_CODE_SIGNAL_BASE 128

struct process_stream {
    struct rpc *rpc;
    struct attachment *attachment;
    bool is_starter; /* so the call's deadline is the process's too */
};

static void on_started(void *owner, uint32_t pid)
{
    struct process_stream *stream = owner;

    rpc_send(stream->rpc, json_pack("{s{s{sI}}}", "event", "start", "pid", (json_int_t)pid));
}

/* All output passes here, and nothing in it needs escaping, so it is written out directly. */
static void on_output(void *owner, UNUSED uint64_t sequence, bool is_stderr, struct span bytes)
{
    struct process_stream *stream = owner;
    const char *pipe_name = is_stderr ? "stderr" : "stdout";
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "{\"event\":{\"data\":{\"%s\":\"",
                  attachment_has_terminal(stream->attachment) ? "pty" : pipe_name);
    base64_encode(&text, bytes);
    buffer_append_span(&text, span_of_text("\"}}}"));
    if (!rpc_send_text(stream->rpc, buffer_span(&text)))
        attachment_pause(stream->attachment);
}

/* As in "signal: killed". Programs match on these words. */
static json_t *signal_status(int number)
{
    const char *words = sigdescr_np(number);

    if (!words)
        return json_sprintf("signal: signal %d", number);
    /* "I/O possible" and "CPU time limit exceeded" keep their capitals. */
    return json_sprintf("signal: %c%s", islower(words[1]) ? tolower(words[0]) : words[0],
                        words + 1);
}

static json_t *end_event(const struct attachment_outcome *outcome)
{
    bool has_exited = outcome->status == EXIT_STATUS_EXITED;
    int code = has_exited ? (int)outcome->exit_code : -1;
    int signal = outcome->status == EXIT_STATUS_TIMED_OUT
                     ? SIGKILL
                     : (int)outcome->exit_code - EXIT_CODE_SIGNAL_BASE;
    AUTO_JSON json_t *status =
        has_exited ? json_sprintf("exit status %d", code) : signal_status(signal);

    return json_pack("{s{s{si sb sO sO*}}}", "event", "end", "exitCode", code, "exited", has_exited,
                     "status", status, "error", code == 0 ? NULL : status);
}

static void on_end(void *owner, const struct attachment_outcome *outcome)
{
    struct process_stream *stream = owner;
    struct error stopped;

    stream->attachment = NULL;
    if (outcome->error) {
        rpc_fail(stream->rpc, outcome->error);
    } else if (outcome->end != ATTACHMENT_EXITED) {
        /* Or the sandbox is gone, which rpc_fail finds out by itself. */
        error_set(&stopped, ERROR_UNAVAILABLE, "the server is stopping; connect to the pid again");
        rpc_fail(stream->rpc, &stopped);
    } else if (outcome->status == EXIT_STATUS_TIMED_OUT && stream->is_starter) {
        rpc_time_out(stream->rpc);
    } else {
        rpc_send(stream->rpc, end_event(outcome));
        rpc_end(stream->rpc);
    }
}

static const struct attachment_handler handler = {
    .on_started = on_started, .on_output = on_output, .on_end = on_end};

static void on_drain(void *context)
{
    struct process_stream *stream = context;

    if (stream->attachment)
        attachment_resume(stream->attachment);
}

static void on_close(void *context)
{
    struct process_stream *stream = context;

    attachment_close(stream->attachment);
    free(stream);
}

static struct process_stream *stream_new(struct rpc *rpc)
{
    static const struct rpc_watcher watcher = {on_drain, on_close};
    struct process_stream *stream = NEW(struct process_stream);

    stream->rpc = rpc;
    rpc_watch(rpc, &watcher, stream);
    return stream;
}

int process_stream_start(struct rpc *rpc, struct error *error)
{
    struct direct_command direct;

    struct sandbox *sandbox = rpc_sandbox(rpc, error);
    if (!sandbox || process_read_start(rpc->request, &direct.command, &direct.tag, error) < 0)
        return -1;

    AUTO_JSON json_t *defaults = e2b_variables(sandbox);
    direct.defaults = defaults;
    direct.command.user = rpc->user;
    /* The agent enforces it, so it holds even if the client leaves or the server restarts. */
    direct.command.timeout_ns = (uint64_t)(rpc->timeout_ms * NS_PER_MS);

    struct process_stream *stream = stream_new(rpc);
    stream->is_starter = true;
    stream->attachment = attachment_spawn(sandbox, &direct, &handler, stream, error);
    return stream->attachment ? 0 : -1;
}

int process_stream_connect(struct rpc *rpc, struct error *error)
{
    struct process_selector process;

    struct sandbox *sandbox = rpc_sandbox(rpc, error);
    if (!sandbox || process_read_selector(rpc->request, &process, error) < 0)
        return -1;

    struct process_stream *stream = stream_new(rpc);
    stream->attachment = attachment_join(sandbox, process, &handler, stream, error);
    return stream->attachment ? 0 : -1;
}
