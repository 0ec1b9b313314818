/*
 * The HTTP/1.1 relay. It has one exchange at a time: a pipelined request is not even read until the
 * last response has ended, so each answer belongs to the request that was judged. The guest's
 * connection lives as long as the upstream's. It trusts neither.
 */
#include "base/memory.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "gateway/h1_body.h"
#include "gateway/h1_websocket.h"

/* How far the request, or the response, has come. */
enum stage {
    STAGE_HEAD,
    STAGE_HELD, /* a request that waits for the upstream */
    STAGE_BODY,
    STAGE_SENT,
};

enum mode {
    MODE_HTTP,
    MODE_WEBSOCKET, /* scrubbed */
    MODE_TUNNEL,    /* a WebSocket that the flow copies */
    MODE_CLOSED,
};

struct h1_relay {
    struct relay relay;
    struct flow *flow;
    enum mode mode;
    bool is_reused;
    bool is_last; /* no exchange follows this one */
    bool awaits_rest_of_head;

    enum stage request_stage;
    struct http_head request_head;
    struct request request;
    struct h1_body request_body;

    enum stage response_stage;
    struct http_head response_head;
    struct response response;
    struct h1_body response_body;
    bool response_ends_at_close;

    struct websocket_filter websocket;
};

static void close_flow(struct h1_relay *relay)
{
    relay->mode = MODE_CLOSED;
    flow_close(relay->flow);
}

static void abort_flow(struct h1_relay *relay)
{
    relay->mode = MODE_CLOSED;
    flow_abort(relay->flow);
}

static int64_t length_of(const struct http_head *head)
{
    return head->has_content_length ? (int64_t)head->content_length : NO_LENGTH;
}

static void write_response_head(struct h1_relay *relay, int status, const char *reason,
                                const struct field_list *fields)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "HTTP/1.1 %d %s\r\n", status, reason);
    h1_append_fields(&text, fields->items, fields->count);
    h1_append_text(&text, "\r\n");
    endpoint_write(relay->flow->guest, buffer_span(&text));
}

static void reply_locally(struct h1_relay *relay)
{
    const struct local_reply *reply = &relay->request.reply;
    AUTO_FIELDS struct field_list fields = {0};

    request_add_reply_fields(&relay->request, &fields);
    field_list_add(&fields, "Content-Type", "text/plain; charset=utf-8");
    field_list_add_length(&fields, (int64_t)strlen(reply->text));
    field_list_add(&fields, "Connection", "close");
    write_response_head(relay, reply->status, http_status_phrase(reply->status), &fields);
    if (http_response_has_body(relay->request.method, reply->status))
        endpoint_write(relay->flow->guest, span_of_text(reply->text));
    close_flow(relay);
}

static void fail(struct h1_relay *relay, const char *problem)
{
    request_fail(&relay->request, problem);
    reply_locally(relay);
}

static void refuse(struct h1_relay *relay, struct http_fault fault)
{
    request_release(&relay->request);
    request_start_broken(&relay->request, relay->flow, fault);
    reply_locally(relay);
}

static void await_request(struct h1_relay *relay)
{
    if (endpoint_has_ended(relay->flow->guest)) {
        close_flow(relay);
    } else if (!relay->awaits_rest_of_head && relay->request_head.scanned > strlen("\r\n")) {
        relay->awaits_rest_of_head = true;
        flow_set_deadline(relay->flow, GATEWAY_GUEST_DEADLINE_MS);
    }
}

static void read_request_head(struct h1_relay *relay)
{
    struct flow *flow = relay->flow;
    struct http_head *head = &relay->request_head;
    struct span input = endpoint_input(flow->guest);
    size_t offered = input.length;
    struct http_fault fault;

    /* The guest sees what it would without us, and connects again. */
    if (relay->is_reused &&
        (endpoint_has_ended(flow->upstream) || endpoint_input(flow->upstream).length > 0)) {
        close_flow(relay);
        return;
    }
    switch (http_head_parse(head, &input, &fault)) {
    case HTTP_PARSE_MORE:
        await_request(relay);
        break;
    case HTTP_PARSE_FAILED:
        refuse(relay, fault);
        break;
    case HTTP_PARSE_DONE:
        endpoint_consume(flow->guest, offered - input.length);
        request_start(&relay->request, flow,
                      &(struct request_head){
                          .method = head->method,
                          .target = head->target,
                          .fields = head->fields,
                          .field_count = head->field_count,
                          .content_length = length_of(head),
                      });
        relay->awaits_rest_of_head = false;
        relay->request_stage = STAGE_HELD;
    }
}

/* A server that ignores such a body would read it as a request that nobody has judged. */
static bool has_unexpected_body(const struct http_head *head)
{
    static const char *const methods[] = {"get", "head", "options", "trace", NULL};

    return (head->is_chunked || head->content_length > 0) && field_is_among(head->method, methods);
}

static void write_request_head(struct h1_relay *relay, const struct injection *injection)
{
    const struct request *request = &relay->request;
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "%s %s HTTP/1.1\r\nHost: %s\r\n", request->method, request->path,
                  request->authority);
    h1_append_fields(&text, injection->fields, injection->field_count);
    if (relay->request_head.is_chunked)
        h1_append_text(&text, "Transfer-Encoding: chunked\r\n");
    if (websocket_is_asked_for(&relay->request_head))
        h1_append_text(&text, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (relay->is_last)
        h1_append_text(&text, "Connection: close\r\n");
    else if (field_list_find(&request->fields, "TE"))
        h1_append_text(&text, "Connection: TE\r\n");
    h1_append_text(&text, "\r\n");
    endpoint_write(relay->flow->upstream, buffer_span(&text));
}

static void send_request_head(struct h1_relay *relay)
{
    const struct http_head *head = &relay->request_head;
    struct injection injection;
    enum request_outcome outcome = request_prepare(&relay->request, &injection);

    if (outcome == REQUEST_REFUSED)
        reply_locally(relay);
    if (outcome != REQUEST_PASSES)
        return;
    relay->is_last = !head->keeps_alive || has_unexpected_body(head);
    write_request_head(relay, &injection);
    injection_release(&injection);
    relay->request_body = (struct h1_body){
        .from = relay->flow->guest,
        .to = relay->flow->upstream,
        .sends_chunks = head->is_chunked,
    };
    h1_body_start(&relay->request_body, head);
    relay->request_stage = head->is_chunked || head->content_length > 0 ? STAGE_BODY : STAGE_SENT;
}

static void send_request_body(struct h1_relay *relay)
{
    switch (h1_body_pump(&relay->request_body)) {
    case H1_BODY_WAITS:
        break;
    case H1_BODY_CUT:
        endpoint_finish(relay->flow->upstream);
        relay->is_last = true;
        relay->request_stage = STAGE_SENT;
        break;
    case H1_BODY_SENT:
        relay->request_stage = STAGE_SENT;
        break;
    case H1_BODY_BROKEN:
        if (relay->response_stage == STAGE_HEAD)
            refuse(relay, (struct http_fault){400, "the chunks of its body are malformed"});
        else
            abort_flow(relay);
    }
}

static void pass_on_head(struct h1_relay *relay, const struct field_list *fields)
{
    const struct http_head *head = &relay->response_head;
    AUTO_FREE char *reason = xstrdup(head->reason);

    response_scrub(&relay->response, reason, strlen(reason));
    write_response_head(relay, head->status, reason, fields);
}

static void pass_interim(struct h1_relay *relay)
{
    struct http_head *head = &relay->response_head;
    AUTO_FIELDS struct field_list fields = {0};

    response_pass_fields(&relay->response, head->fields, head->field_count, &fields);
    if (relay->request_head.minor_version > 0)
        pass_on_head(relay, &fields);
    http_head_release(head);
}

static bool start_response(struct h1_relay *relay, struct field_list *fields)
{
    const struct http_head *head = &relay->response_head;
    struct response_head neutral = {head->status, head->fields, head->field_count, length_of(head)};

    if (response_start(&relay->response, &neutral, fields))
        return true;
    reply_locally(relay);
    return false;
}

static void switch_protocols(struct h1_relay *relay)
{
    AUTO_FIELDS struct field_list fields = {0};

    if (!websocket_is_accepted(&relay->request_head, &relay->response_head)) {
        fail(relay, "switched protocols without a proper WebSocket handshake");
        return;
    }
    if (!start_response(relay, &fields))
        return;
    bool is_scrubbed = response_is_filtered(&relay->response);
    if (is_scrubbed && http_head_field(&relay->response_head, "Sec-WebSocket-Extensions")) {
        fail(relay, "used a WebSocket extension that cannot be checked for secrets");
        return;
    }
    field_list_add(&fields, "Connection", "Upgrade");
    field_list_add(&fields, "Upgrade", "websocket");
    pass_on_head(relay, &fields);
    relay->mode = is_scrubbed ? MODE_WEBSOCKET : MODE_TUNNEL;
    if (!is_scrubbed)
        flow_tunnel(relay->flow);
}

static void pass_final(struct h1_relay *relay)
{
    const struct http_head *head = &relay->response_head;
    bool has_body = http_response_has_body(relay->request.method, head->status);
    struct h1_body *body = &relay->response_body;
    AUTO_FIELDS struct field_list fields = {0};

    if (!start_response(relay, &fields))
        return;
    *body = (struct h1_body){relay->flow->upstream, relay->flow->guest, &relay->response};
    h1_body_start(body, head);
    if (has_body && !field_list_find(&fields, "Content-Length")) {
        body->sends_chunks =
            relay->request_head.minor_version > 0 && body->framing.state != HTTP_BODY_UNTIL_CLOSE;
        relay->response_ends_at_close = !body->sends_chunks;
    }
    /* After an early answer, the two ends may differ on whether the rest of the body will come. */
    if (!head->keeps_alive || relay->response_ends_at_close || relay->request_stage != STAGE_SENT)
        relay->is_last = true;
    if (body->sends_chunks)
        field_list_add(&fields, "Transfer-Encoding", "chunked");
    if (relay->is_last)
        field_list_add(&fields, "Connection", "close");
    pass_on_head(relay, &fields);
    relay->response_stage = has_body ? STAGE_BODY : STAGE_SENT;
}

static void await_response(struct h1_relay *relay)
{
    const struct endpoint *upstream = relay->flow->upstream;

    if (!endpoint_has_ended(upstream))
        return;
    /* It closed an idle connection as the request left. Clients know that, and try again. */
    if (relay->is_reused && endpoint_input(upstream).length == 0)
        close_flow(relay);
    else
        fail(relay, "closed the connection without one");
}

/* Returns whether it took a head. */
static bool read_response_head(struct h1_relay *relay)
{
    struct http_head *head = &relay->response_head;
    struct span input = endpoint_input(relay->flow->upstream);
    size_t offered = input.length;
    struct http_fault fault;
    enum http_parse result = http_head_parse_response(head, &input, &fault);

    if (result == HTTP_PARSE_MORE) {
        await_response(relay);
        return false;
    }
    endpoint_consume(relay->flow->upstream, offered - input.length);
    if (result == HTTP_PARSE_FAILED) {
        AUTO_FREE char *problem = xprintf("broke the rules of HTTP: %s", fault.message);

        fail(relay, problem);
    } else if (head->status == 101) {
        switch_protocols(relay);
    } else if (head->status < 200) {
        pass_interim(relay);
    } else {
        pass_final(relay);
    }
    return true;
}

static void send_response_body(struct h1_relay *relay)
{
    enum h1_progress progress = h1_body_pump(&relay->response_body);

    if (progress == H1_BODY_WAITS)
        return;
    if (progress == H1_BODY_SENT) {
        relay->response_stage = STAGE_SENT;
        /* Whether to believe an end without close_notify is for the guest to say. */
        if (relay->response_ends_at_close && endpoint_was_cut(relay->flow->upstream))
            endpoint_finish_abruptly(relay->flow->guest);
    } else if (relay->response_ends_at_close) {
        abort_flow(relay);
    } else {
        close_flow(relay); /* the framing shows the guest that something is missing */
    }
}

static void release_exchange(struct h1_relay *relay)
{
    h1_body_release(&relay->request_body);
    h1_body_release(&relay->response_body);
    response_release(&relay->response);
    request_release(&relay->request);
    http_head_release(&relay->request_head);
    http_head_release(&relay->response_head);
}

static void end_exchange(struct h1_relay *relay)
{
    if (relay->request_stage != STAGE_SENT) {
        /* A server that has answered early may still want the rest. */
        if (relay->response_ends_at_close || endpoint_has_ended(relay->flow->upstream))
            close_flow(relay);
    } else if (relay->is_last) {
        close_flow(relay);
    } else {
        release_exchange(relay);
        relay->request_stage = relay->response_stage = STAGE_HEAD;
        relay->is_reused = true;
    }
}

/* Returns whether there may be more to do. */
static bool advance_response(struct h1_relay *relay)
{
    enum stage before = relay->response_stage;

    if (before == STAGE_HEAD)
        return !endpoint_is_congested(relay->flow->guest) && read_response_head(relay);
    if (before == STAGE_BODY)
        send_response_body(relay);
    else
        end_exchange(relay);
    return relay->response_stage != before;
}

/* Returns whether there may be more to do. */
static bool advance(struct h1_relay *relay)
{
    const struct endpoint *guest = relay->flow->guest;
    enum stage before = relay->request_stage;

    if (before == STAGE_HEAD)
        read_request_head(relay);
    else if (before == STAGE_HELD)
        send_request_head(relay);
    else if (before == STAGE_BODY)
        send_request_body(relay);
    else if (endpoint_has_ended(guest) && endpoint_input(guest).length == 0)
        endpoint_finish(relay->flow->upstream); /* so that an endless answer is given up */

    if (relay->mode != MODE_HTTP || relay->request_stage != before)
        return true;
    return before >= STAGE_BODY && advance_response(relay);
}

static void copy_to_upstream(struct flow *flow)
{
    struct span input = endpoint_input(flow->guest);

    if (endpoint_is_congested(flow->upstream))
        return;
    endpoint_write(flow->upstream, input);
    endpoint_consume(flow->guest, input.length);
    if (endpoint_has_ended(flow->guest))
        endpoint_finish(flow->upstream);
}

static void pump_websocket(struct h1_relay *relay)
{
    struct flow *flow = relay->flow;
    struct span input = endpoint_input(flow->upstream);
    size_t offered = input.length;
    AUTO_BUFFER struct buffer frames = {0};

    copy_to_upstream(flow);
    if (endpoint_is_congested(flow->guest))
        return;
    bool is_sound = websocket_filter(&relay->websocket, &relay->response, &input, &frames);
    endpoint_write(flow->guest, buffer_span(&frames));
    endpoint_consume(flow->upstream, offered - input.length);
    if (!is_sound || endpoint_has_ended(flow->upstream))
        close_flow(relay);
}

static void pump(struct relay *base)
{
    struct h1_relay *relay = CONTAINER_OF(base, struct h1_relay, relay);

    while (relay->mode == MODE_HTTP && advance(relay))
        continue;
    if (relay->mode == MODE_WEBSOCKET)
        pump_websocket(relay);
}

static bool reconfigure(struct relay *base)
{
    struct h1_relay *relay = CONTAINER_OF(base, struct h1_relay, relay);

    return relay->request_stage == STAGE_HEAD || request_is_still_allowed(&relay->request);
}

static void destroy(struct relay *base)
{
    struct h1_relay *relay = CONTAINER_OF(base, struct h1_relay, relay);

    release_exchange(relay);
    free(relay);
}

struct relay *h1_relay_start(struct flow *flow)
{
    struct h1_relay *relay = NEW(struct h1_relay);

    relay->relay = (struct relay){pump, reconfigure, destroy};
    relay->flow = flow;
    relay->response.request = &relay->request;
    return &relay->relay;
}
