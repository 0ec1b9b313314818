#include "api/common/inquiry.h"

#include "base/memory.h"

void inquiry_stream_start(struct inquiry *inquiry, int status, int64_t length)
{
    struct http_exchange *exchange = inquiry->call->exchange;

    inquiry->is_streaming = true;
    inquiry->unsent = length;
    http_reply_field(exchange, "Cache-Control", "no-store");
    http_stream_start(exchange, status, "application/octet-stream", length);
}

void inquiry_stream(struct inquiry *inquiry, struct span bytes)
{
    struct http_exchange *exchange = inquiry->call->exchange;

    if (!inquiry->is_streaming) {
        /* The guest chose these bytes; no browser may take them for a page of this origin. */
        http_reply_field(exchange, "X-Content-Type-Options", "nosniff");
        inquiry_stream_start(inquiry, 200, HTTP_LENGTH_UNKNOWN);
    }
    if (inquiry->unsent != HTTP_LENGTH_UNKNOWN) {
        bytes.length = LESSER(bytes.length, (uint64_t)inquiry->unsent);
        inquiry->unsent -= (int64_t)bytes.length;
    }
    if (bytes.length > 0 && !http_stream_write(exchange, bytes) && inquiry->query)
        query_pause(inquiry->query);
    if (inquiry->unsent == 0)
        http_stream_end(exchange);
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
    gathered_release(&inquiry->gathered);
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
