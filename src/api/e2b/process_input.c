#include "api/e2b/process_input.h"

#include "api/common/body.h"
#include "api/common/dispatch.h"
#include "api/e2b/process_fields.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/query.h"

/* While the guest has the last batch, the body is read on until the next is this large. */
#define BATCH_SIZE KIB(256)
/* Someone may be typing, and not every client sends keep-alives. */
#define SILENCE_MAX_MS SECONDS_IN_MS(60 * 60)

/* Each batch is an INPUT of its own, so a stream that rests keeps no other writer waiting. */
struct input_stream {
    struct rpc *rpc;
    struct buffer unparsed;
    struct streamed_input input;
    bool has_arrived; /* all of the body */

    struct query *query; /* the search for the process, and later a batch; or NULL */
    char process_id[PROCESS_ID_MAX + 1];
    bool process_has_ended;
};

void process_fail(struct rpc *rpc, const struct error *error)
{
    if (error->code == ERROR_CONFLICT && !e2b_sandbox_is_away(rpc->call, error))
        rpc_fail_as(rpc, CONNECT_INTERNAL, error); /* as envd words a closed stdin */
    else
        rpc_fail(rpc, error);
}

static void fail(struct input_stream *stream, const struct error *error)
{
    query_cancel(TAKE(stream->query));
    process_fail(stream->rpc, error);
}

/* Towards the guest. */

static void on_answered(void *owner, const struct error *error);

/* Its id keeps the stream to this process, even if another takes the tag or the pid. */
static void on_found(void *owner, const struct message *reply)
{
    struct input_stream *stream = owner;

    text_copy(stream->process_id, sizeof(stream->process_id), reply->process.id);
    stream->process_has_ended = reply->process.status != 0;
}

static int ask(struct input_stream *stream, const struct message *request, struct error *error)
{
    static const struct query_handler handler = {.on_reply = on_found, .on_done = on_answered};

    struct sandbox *sandbox = rpc_sandbox(stream->rpc, error);
    if (!sandbox)
        return -1;
    stream->query = query_start(sandbox, request, &handler, stream, error);
    return stream->query ? 0 : -1;
}

static int send_batch(struct input_stream *stream, struct error *error)
{
    struct message request = {MESSAGE_INPUT,
                              .input = {{stream->process_id}, stream->input.is_for_terminal}};

    if (ask(stream, &request, error) < 0)
        return -1;
    query_write(stream->query, buffer_span(&stream->input.bytes));
    query_write_end(stream->query);
    buffer_release(&stream->input.bytes);
    return 0;
}

static int advance(struct input_stream *stream, struct error *error)
{
    struct http_exchange *exchange = stream->rpc->call->exchange;

    if (stream->process_has_ended)
        return FAIL(error, ERROR_NOT_FOUND, "the process has exited");
    if (!stream->query && stream->input.bytes.length > 0 && send_batch(stream, error) < 0)
        return -1;

    if (!stream->query && stream->has_arrived) {
        rpc_send(stream->rpc, NULL);
        rpc_end(stream->rpc);
    } else if (stream->input.bytes.length < BATCH_SIZE) {
        http_body_resume(exchange);
    } else {
        http_body_pause(exchange);
    }
    return 0;
}

static void on_answered(void *owner, const struct error *error)
{
    struct input_stream *stream = owner;
    struct error own;

    stream->query = NULL;
    if (error || advance(stream, &own) < 0)
        fail(stream, error ? error : &own);
}

/* From the client. */

static int take_message(struct input_stream *stream, struct span text, struct error *error)
{
    struct message search = {MESSAGE_GET_PROCESS};
    AUTO_JSON json_t *message = NULL;

    if (body_parse(text, &message, error) < 0)
        return -1;

    int is_start = process_read_streamed(message, &stream->input, &search.target, error);
    return is_start > 0 ? ask(stream, &search, error) : is_start;
}

static int take_messages(struct input_stream *stream, struct error *error)
{
    struct span rest = buffer_span(&stream->unparsed);
    struct span text;
    int found;

    while ((found = connect_frame_take(&rest, PROCESS_MESSAGE_MAX, &text, error)) > 0) {
        if (take_message(stream, text, error) < 0)
            return -1;
    }
    if (found < 0)
        return -1;
    buffer_consume(&stream->unparsed, stream->unparsed.length - rest.length);
    return 0;
}

/* Buffers keep their size, so the most that has waited in one is what counts. */
static int reserve(struct input_stream *stream, struct error *error)
{
    struct call *call = stream->rpc->call;
    size_t size = stream->unparsed.capacity;

    return size > call->body_reserved ? call_reserve_body(call, size, error) : 0;
}

static void on_body(void *context, struct span content)
{
    struct input_stream *stream = context;
    struct error error;

    buffer_append_span(&stream->unparsed, content);
    if (reserve(stream, &error) < 0 || take_messages(stream, &error) < 0 ||
        advance(stream, &error) < 0)
        fail(stream, &error);
}

static int end_body(struct input_stream *stream, struct error *error)
{
    if (stream->unparsed.length > 0)
        return FAIL(error, ERROR_INVALID, "the body ends in the middle of a message");
    if (!stream->input.has_started)
        return FAIL(error, ERROR_INVALID, "the stream ends without a `start`");
    stream->has_arrived = true;
    return advance(stream, error);
}

static void on_body_end(void *context)
{
    struct error error;

    if (end_body(context, &error) < 0)
        fail(context, &error);
}

static void on_close(void *context)
{
    struct input_stream *stream = context;

    query_cancel(stream->query);
    buffer_release(&stream->unparsed);
    buffer_release(&stream->input.bytes);
    free(stream);
}

int process_input_stream(struct rpc *rpc, UNUSED struct error *error)
{
    static const struct rpc_watcher watcher = {
        .on_close = on_close, .on_body = on_body, .on_body_end = on_body_end};
    struct input_stream *stream = NEW(struct input_stream);

    stream->rpc = rpc;
    rpc_watch(rpc, &watcher, stream);
    http_body_allow_silence(rpc->call->exchange, SILENCE_MAX_MS);
    http_body_resume(rpc->call->exchange);
    return 0;
}
