#include "api/common/inquiry.h"

#include "base/memory.h"

/* Counted until a call closes. The HTTP server bounds the replies that slow clients hold. */
static size_t gathered_by_all;

int inquiry_gather(struct inquiry *inquiry, struct span bytes, struct error *error)
{
    if (inquiry->gathered.length + bytes.length > INQUIRY_GATHERED_MAX)
        return FAIL(error, ERROR_INVALID, "the answer is larger than %zu bytes; ask for less",
                    INQUIRY_GATHERED_MAX);
    if (gathered_by_all + bytes.length > INQUIRIES_GATHERED_MAX)
        return FAIL(error, ERROR_BUSY, "too many large answers are in progress");
    gathered_by_all += bytes.length;
    buffer_append_span(&inquiry->gathered, bytes);
    return 0;
}

void inquiry_stream(struct inquiry *inquiry, struct span bytes)
{
    struct http_exchange *exchange = inquiry->call->exchange;

    if (!inquiry->is_streaming) {
        inquiry->is_streaming = true;
        http_reply_field(exchange, "Cache-Control", "no-store");
        /* The guest chose these bytes; no browser may take them for a page of this origin. */
        http_reply_field(exchange, "X-Content-Type-Options", "nosniff");
        http_stream_start(exchange, 200, "application/octet-stream", HTTP_LENGTH_UNKNOWN);
    }
    if (bytes.length > 0 && !http_stream_write(exchange, bytes))
        query_pause(inquiry->query);
}

static void fail(struct inquiry *inquiry, struct error error)
{
    query_cancel(TAKE(inquiry->query));
    if (inquiry->handler->on_failure)
        inquiry->handler->on_failure(&error);
    if (inquiry->is_streaming)
        http_abort(inquiry->call->exchange);
    else
        call_fail(inquiry->call, &error);
}

static void on_reply(void *owner, const struct message *reply)
{
    struct inquiry *inquiry = owner;
    struct error error;

    if (inquiry->handler->on_reply && inquiry->handler->on_reply(inquiry, reply, &error) < 0)
        fail(inquiry, error);
}

static void on_done(void *owner, const struct error *error)
{
    struct inquiry *inquiry = owner;

    inquiry->query = NULL;
    if (error)
        fail(inquiry, *error);
    else if (inquiry->handler->on_success)
        inquiry->handler->on_success(inquiry);
}

static void on_body(void *context, struct span content)
{
    struct inquiry *inquiry = context;

    inquiry->body_bytes += content.length;
    if (inquiry->query && !query_write(inquiry->query, content))
        http_body_pause(inquiry->call->exchange);
}

static void on_body_end(void *context)
{
    struct inquiry *inquiry = context;

    if (inquiry->query)
        query_write_end(inquiry->query);
}

static void on_guest_drain(void *owner)
{
    struct inquiry *inquiry = owner;

    if (inquiry->handler->sends_body)
        http_body_resume(inquiry->call->exchange);
}

static void on_client_drain(void *context)
{
    struct inquiry *inquiry = context;

    if (inquiry->query)
        query_resume(inquiry->query);
}

static void on_close(void *context)
{
    struct inquiry *inquiry = context;

    query_cancel(inquiry->query);
    gathered_by_all -= inquiry->gathered.length;
    buffer_release(&inquiry->gathered);
    free(inquiry);
}

int inquiry_start(struct call *call, const struct message *request,
                  const struct inquiry_handler *handler, struct error *error)
{
    static const struct query_handler query_handler = {on_reply, on_guest_drain, on_done};
    static const struct call_watcher watcher = {
        .on_body = on_body,
        .on_body_end = on_body_end,
        .on_drain = on_client_drain,
        .on_close = on_close,
    };

    struct sandbox *sandbox = call_sandbox(call, error);
    if (!sandbox)
        return -1;

    AUTO_FREE struct inquiry *inquiry = NEW(struct inquiry);
    inquiry->call = call;
    inquiry->handler = handler;
    inquiry->query = query_start(sandbox, request, &query_handler, inquiry, error);
    if (!inquiry->query)
        return -1;
    call_watch(call, &watcher, TAKE(inquiry));
    if (handler->sends_body)
        http_body_resume(call->exchange);
    return 0;
}
