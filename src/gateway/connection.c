#include "gateway/connection.h"

#include <malloc.h>

#include "base/file.h"
#include "base/memory.h"
#include "gateway/control.h"
#include "gateway/destination.h"
#include "gateway/dns_message.h"

#define ACCEPTS_PER_TURN 32
/* Closing a socket that is still being written to resets it, which can destroy our last words. */
#define LINGER_MS 2000
/* After the last connection, free memory goes back to the host. */
#define TRIM_DELAY_MS 2000

static struct {
    uv_poll_t listener;
    uv_timer_t trim_timer;
    struct list all;
    size_t count;
} connections;

static void on_trim_timer(UNUSED uv_timer_t *timer)
{
    malloc_trim(0);
}

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;

    free(connection->refusal_reason);
    free(connection->refusal_text);
    free(connection);
}

static void destroy(struct connection *connection)
{
    struct flow *flow = &connection->flow;

    connection->stage = STAGE_ENDED;
    flow_audit_outcome(flow);
    if (connection->relay)
        connection->relay->destroy(connection->relay);
    opening_release(connection);
    dial_cancel(&connection->dial);
    endpoint_close(connection->upstream);
    endpoint_close(flow->guest);
    list_remove(&connection->link);
    control_counters()->tcp_active = --connections.count;
    uv_close((uv_handle_t *)&connection->deadline, on_closed);
    uv_timer_start(&connections.trim_timer, on_trim_timer, TRIM_DELAY_MS, 0);
}

static void on_deadline(uv_timer_t *timer)
{
    struct connection *connection = timer->data;

    if (connection->stage < STAGE_RELAYING)
        opening_expire(connection);
    else
        flow_abort(&connection->flow);
    connection_advance(connection);
}

void flow_set_deadline(struct flow *flow, uint64_t ms)
{
    struct connection *connection = connection_of(flow);

    if (connection->stage >= STAGE_CLOSING)
        return;
    if (ms > 0)
        uv_timer_start(&connection->deadline, on_deadline, ms, 0);
    else
        uv_timer_stop(&connection->deadline);
}

static void move_on(struct flow *flow, enum stage stage)
{
    flow_set_deadline(flow, 0);
    connection_of(flow)->stage = stage;
    endpoint_wake(flow->guest);
}

void flow_close(struct flow *flow)
{
    struct connection *connection = connection_of(flow);

    if (connection->stage >= STAGE_CLOSING)
        return;
    dial_cancel(&connection->dial);
    endpoint_finish(flow->guest);
    if (connection->upstream)
        endpoint_finish(connection->upstream);
    move_on(flow, STAGE_CLOSING);
}

void flow_abort(struct flow *flow)
{
    if (connection_of(flow)->stage < STAGE_CLOSING)
        move_on(flow, STAGE_ENDED);
}

void flow_tunnel(struct flow *flow)
{
    if (connection_of(flow)->stage >= STAGE_TUNNELLING)
        return;
    CHECK(flow->upstream_state == UPSTREAM_READY);
    move_on(flow, STAGE_TUNNELLING);
}

/* Returns whether this direction is over. */
static bool copy(struct endpoint *from, struct endpoint *to)
{
    struct span bytes = endpoint_input(from);

    if (!endpoint_is_congested(to) || endpoint_failure(from)) {
        endpoint_write(to, bytes);
        endpoint_consume(from, bytes.length);
    }
    if (!endpoint_has_ended(from) || endpoint_input(from).length > 0)
        return false;
    if (!endpoint_was_cut(from))
        endpoint_finish(to);
    else if (!endpoint_failure(from))
        endpoint_finish_abruptly(to);
    return true;
}

static bool was_reset(const struct endpoint *endpoint)
{
    return endpoint_failure(endpoint) && endpoint_was_cut(endpoint);
}

static void tunnel(struct flow *flow)
{
    bool guest_is_done = copy(flow->guest, flow->upstream);
    bool upstream_is_done = copy(flow->upstream, flow->guest);

    if (was_reset(flow->guest) || was_reset(flow->upstream))
        flow_abort(flow);
    else if ((guest_is_done && upstream_is_done) || endpoint_failure(flow->guest) ||
             endpoint_failure(flow->upstream))
        flow_close(flow);
}

static void discard_input(struct endpoint *endpoint)
{
    endpoint_consume(endpoint, endpoint_input(endpoint).length);
}

static void on_lingered(uv_timer_t *timer)
{
    destroy(timer->data);
}

/* A guest may take as long as it likes over its last bytes, since it holds up only itself. */
static void linger(struct connection *connection)
{
    struct endpoint *guest = connection->flow.guest;
    struct endpoint *upstream = connection->upstream;
    bool upstream_is_drained = !upstream || endpoint_is_drained(upstream);

    discard_input(guest);
    if (!upstream_is_drained)
        discard_input(upstream);
    if (!endpoint_is_drained(guest))
        return;
    if (upstream_is_drained && endpoint_has_ended(guest))
        connection->stage = STAGE_ENDED;
    else if (!uv_is_active((uv_handle_t *)&connection->deadline))
        uv_timer_start(&connection->deadline, on_lingered,
                       upstream_is_drained ? LINGER_MS : GATEWAY_PEER_DEADLINE_MS, 0);
}

void connection_advance(void *context)
{
    struct connection *connection = context;
    enum stage before;

    do {
        before = connection->stage;
        switch (before) {
        case STAGE_RELAYING:
            connection->relay->pump(connection->relay);
            /* Nobody is left to answer, whatever the relay is waiting for. */
            if (endpoint_failure(connection->flow.guest))
                flow_abort(&connection->flow);
            break;
        case STAGE_TUNNELLING:
            tunnel(&connection->flow);
            break;
        case STAGE_CLOSING:
            linger(connection);
            break;
        case STAGE_ENDED:
            destroy(connection);
            return;
        default:
            opening_advance(connection);
        }
    } while (connection->stage != before);
}

static void open_connection(int fd, const struct sockaddr_in *destination)
{
    struct connection *connection = NEW(struct connection);
    struct flow *flow = &connection->flow;

    list_append(&connections.all, &connection->link);
    control_counters()->tcp_active = ++connections.count;
    control_counters()->tcp_total++;
    gateway_timer_init(&connection->deadline, connection);
    connection->destination = destination->sin_addr;
    flow->port = ntohs(destination->sin_port);
    flow->is_named = destination_host(destination->sin_addr, flow->host, sizeof(flow->host));
    flow->guest = endpoint_open(fd, connection_advance, connection);
    connection->is_dns = flow->port == DNS_PORT;

    if (connections.count <= GATEWAY_TCP_FLOWS_MAX) {
        opening_start(connection);
        return;
    }
    flow_refuse(flow, STATUS_UNAVAILABLE, "the sandbox has too many connections");
    destroy(connection);
}

static void on_listener(UNUSED uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        AUTO_CLOSE int fd = accept4(GATEWAY_FD_TCP, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct sockaddr_in destination = {0};
        socklen_t size = sizeof(destination);

        if (fd < 0)
            return;
        if (getsockname(fd, (struct sockaddr *)&destination, &size) == 0)
            open_connection(fd_take(&fd), &destination);
    }
}

void connections_start(void)
{
    list_init(&connections.all);
    gateway_timer_init(&connections.trim_timer, NULL);
    gateway_poll_init(&connections.listener, GATEWAY_FD_TCP, NULL);
    uv_poll_start(&connections.listener, UV_READABLE, on_listener);
}

static bool may_stay(struct connection *connection)
{
    struct flow *flow = &connection->flow;

    if (connection->is_dns)
        return true;
    if (connection->stage == STAGE_ENDED)
        return false;

    /* One that is refused, or has no name yet, has no upstream to lose. */
    if (flow->host[0] && flow->upstream_state != UPSTREAM_REFUSED) {
        struct verdict verdict = opening_judge(connection);
        AUTO_FREE char *reason = xprintf("closed by a new policy: %s", verdict.reason);

        if (!verdict.is_allowed) {
            flow_audit(flow, (struct audit_event){
                                 .decision = AUDIT_DENY, .rule = verdict.rule, .reason = reason});
            return false;
        }
    }
    return gateway.policy &&
           (!connection->relay || connection->relay->reconfigure(connection->relay));
}

void connections_reconfigure(void)
{
    LIST_EACH (connection, &connections.all, struct connection, link) {
        if (!may_stay(connection))
            destroy(connection);
    }
}
