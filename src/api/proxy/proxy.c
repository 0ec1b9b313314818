#include "api/proxy/proxy.h"

#include "api/proxy/passage.h"
#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/body.h"
#include "http/tunnel.h"

/* 100 Continue, 103 Early Hints and their like, which are not passed on. */
#define INTERIM_REPLIES_MAX 16
/* For a server to end a WebSocket whose client has. */
#define HALF_CLOSED_MS 30000

struct proxy {
    struct call *call;
    struct port_connection *connection; /* NULL once there is nothing more to pass on */
    struct passage passage;
    char *target;
    char *prefix;
    char *host;

    enum proxy_phase {
        PROXY_HEAD,
        PROXY_BODY,
        PROXY_TUNNEL,
    } phase;
    /* Holds no more than an unfinished head or line, and one message. */
    struct buffer input;
    struct http_head head;
    unsigned interim_replies;
    struct http_body body;
};

/* HTTP's framing shows a request that was cut short, so the server needs no reset. */
static void disconnect(struct proxy *proxy)
{
    if (proxy->connection)
        port_send_end(proxy->connection);
    port_close(TAKE(proxy->connection));
}

static void fail(struct proxy *proxy, const struct error *error)
{
    disconnect(proxy);
    if (proxy->phase == PROXY_HEAD)
        call_fail(proxy->call, error);
    else
        http_abort(proxy->call->exchange);
}

static void refuse_reply(struct proxy *proxy, const char *flaw)
{
    struct error error;

    error_set(&error, ERROR_UPSTREAM, "the server on port %u gave no valid HTTP reply: %s",
              proxy->passage.port, flaw);
    fail(proxy, &error);
}

static void finish(struct proxy *proxy)
{
    disconnect(proxy);
    http_stream_end(proxy->call->exchange);
}

/* From the guest to the client. */

static void start_reply(struct proxy *proxy)
{
    struct http_exchange *exchange = proxy->call->exchange;
    const struct http_head *head = &proxy->head;
    AUTO_FIELDS struct field_list fields = {0};
    const char *flaw = passage_translate_reply(&proxy->passage, head, &fields);

    if (flaw) {
        refuse_reply(proxy, flaw);
        return;
    }
    for (size_t i = 0; i < fields.count; i++)
        http_reply_field(exchange, fields.items[i].name, fields.items[i].value);
    if (head->status == 101) {
        proxy->phase = PROXY_TUNNEL;
        proxy->body.state = HTTP_BODY_UNTIL_CLOSE;
        port_set_timeout(proxy->connection, 0);
        http_tunnel_start(exchange);
        return;
    }
    proxy->phase = PROXY_BODY;
    if (http_response_has_body(proxy->passage.request->method, head->status))
        http_body_start(&proxy->body, head);
    http_stream_start(exchange, head->status, NULL,
                      head->has_content_length ? (int64_t)head->content_length
                                               : HTTP_LENGTH_UNKNOWN);
}

/* Returns whether it took a head. */
static bool read_head(struct proxy *proxy, struct span *input)
{
    struct http_fault fault;
    enum http_parse result = http_head_parse_response(&proxy->head, input, &fault);

    if (result == HTTP_PARSE_MORE)
        return false;
    if (result == HTTP_PARSE_FAILED)
        refuse_reply(proxy, fault.message);
    else if (proxy->head.status >= 200 || proxy->head.status == 101)
        start_reply(proxy);
    else if (++proxy->interim_replies > INTERIM_REPLIES_MAX)
        refuse_reply(proxy, "it sent too many interim replies");
    http_head_release(&proxy->head);
    return true;
}

/* The pieces are joined, so that tiny chunks do not cost a system call each. */
static void read_body(struct proxy *proxy, struct span *input)
{
    AUTO_BUFFER struct buffer content = {0};
    struct http_fault fault;
    struct span piece;
    enum http_parse result;

    do {
        result = http_body_decode(&proxy->body, input, &piece, &fault);
        buffer_append_span(&content, piece);
    } while (result == HTTP_PARSE_MORE && piece.length > 0);

    if (content.length > 0 && !http_stream_write(proxy->call->exchange, buffer_span(&content)))
        port_pause(proxy->connection);
    if (result == HTTP_PARSE_DONE)
        finish(proxy);
    else if (result == HTTP_PARSE_FAILED)
        refuse_reply(proxy, fault.message);
}

static void on_guest_data(void *owner, struct span bytes)
{
    struct proxy *proxy = owner;

    buffer_append_span(&proxy->input, bytes);
    struct span input = buffer_span(&proxy->input);
    while (proxy->connection && proxy->phase == PROXY_HEAD && read_head(proxy, &input))
        continue;
    if (proxy->connection && proxy->phase != PROXY_HEAD)
        read_body(proxy, &input);
    buffer_consume(&proxy->input, proxy->input.length - input.length);
}

static void on_guest_data_end(void *owner)
{
    struct proxy *proxy = owner;

    if (proxy->body.state == HTTP_BODY_UNTIL_CLOSE)
        finish(proxy);
    else
        refuse_reply(proxy, "it closed the connection first");
}

/* The end of the guest's data ends everything, so this comes only with an error. */
static void on_guest_end(void *owner, const struct error *cause)
{
    struct proxy *proxy = owner;
    struct error error = *cause;

    proxy->connection = NULL;
    if (error.code == ERROR_UNAVAILABLE && !proxy->call->core->stopping)
        error.code = ERROR_UPSTREAM;
    fail(proxy, &error);
}

static void on_client_drain(void *context)
{
    struct proxy *proxy = context;

    if (proxy->connection)
        port_resume(proxy->connection);
}

/* From the client to the guest. */

static void on_guest_ready(void *owner)
{
    struct proxy *proxy = owner;

    http_body_resume(proxy->call->exchange);
}

static void on_client_data(void *context, struct span content)
{
    struct proxy *proxy = context;
    AUTO_BUFFER struct buffer chunk = {0};

    if (proxy->passage.request->is_chunked) {
        http_chunk_encode(&chunk, content);
        content = buffer_span(&chunk);
    }
    if (!proxy->connection || !port_send(proxy->connection, content))
        http_body_pause(proxy->call->exchange);
}

/* The connection stays open after a request: many servers take its end for the client's leaving. */
static void on_client_data_end(void *context)
{
    struct proxy *proxy = context;

    if (proxy->passage.request->is_chunked) {
        on_client_data(proxy, span_of("", 0));
    } else if (proxy->phase == PROXY_TUNNEL && proxy->connection) {
        port_send_end(proxy->connection);
        port_set_timeout(proxy->connection, HALF_CLOSED_MS);
    }
}

static void proxy_free(void *context)
{
    struct proxy *proxy = context;

    disconnect(proxy);
    http_head_release(&proxy->head);
    buffer_release(&proxy->input);
    free(proxy->target);
    free(proxy->prefix);
    free(proxy->host);
    free(proxy);
}

/* Development servers refuse hosts that they do not know, and the API's means nothing to them. */
static char *choose_host(const struct call *call, const struct proxy_request *request)
{
    if (request->masked_host)
        return xstrdup(request->masked_host);
    if (request->has_own_origin)
        return xstrdup(call_header(call, "Host"));
    return xprintf("localhost:%u", request->destination.port);
}

static struct proxy *proxy_new(struct call *call, const struct proxy_request *request)
{
    const struct http_head *head = http_request_head(call->exchange);
    const char *local = http_target_local(head->target);
    const char *rest = local + request->prefix_length;
    struct proxy *proxy = NEW(struct proxy);

    proxy->call = call;
    proxy->target = xprintf("%s%s", *rest == '/' ? "" : "/", rest);
    proxy->prefix = xstrndup(local, request->prefix_length);
    proxy->host = choose_host(call, request);
    proxy->passage = (struct passage){
        .request = head,
        .target = proxy->target,
        .prefix = proxy->prefix,
        .host = proxy->host,
        .port = request->destination.port,
        .is_secure = http_request_is_secure(call->exchange),
        .has_own_origin = request->has_own_origin,
    };
    return proxy;
}

/* The interpreter has run since before the sandbox, and so its variables, existed. */
static void send_head(struct proxy *proxy, const struct sandbox *sandbox,
                      const struct proxy_request *request)
{
    AUTO_BUFFER struct buffer environment = {0};
    AUTO_BUFFER struct buffer head = {0};
    struct passage passage = proxy->passage;

    if (passage.port == INTERPRETER_PORT && text_equal(passage.target, "/execute")) {
        AUTO_FREE char *json = json_dumps(sandbox->record.env, JSON_COMPACT);

        CHECK(json);
        base64_encode(&environment, span_of_text(json));
        passage.environment = buffer_text(&environment);
    }
    passage_write_request(&passage, request->secrets, &head);
    port_send(proxy->connection, buffer_span(&head));
}

int proxy_serve(struct call *call, struct sandbox *sandbox, const struct proxy_request *request,
                struct error *error)
{
    static const struct port_handler handler = {
        .on_connected = on_guest_ready,
        .on_data = on_guest_data,
        .on_data_end = on_guest_data_end,
        .on_drain = on_guest_ready,
        .on_end = on_guest_end,
    };
    static const struct call_watcher watcher = {
        .on_body = on_client_data,
        .on_body_end = on_client_data_end,
        .on_drain = on_client_drain,
        .on_close = proxy_free,
    };

    if (!request->has_own_origin && call_header(call, "Service-Worker"))
        return FAIL(error, ERROR_FORBIDDEN, "a guest's service worker needs the port's own host");

    struct proxy *proxy = proxy_new(call, request);
    call_watch(call, &watcher, proxy);
    proxy->connection = port_connect(sandbox, &request->destination, &handler, proxy, error);
    if (!proxy->connection)
        return -1;
    port_set_timeout(proxy->connection, PORT_STALL_MS);
    send_head(proxy, sandbox, request);
    return 0;
}
