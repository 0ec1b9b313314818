#include "core/port.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/tenants.h"

/* For a server to take the last bytes of a client that has gone. */
#define FINISH_MS 10000

struct port_connection {
    struct list node; /* in core->ports */
    char tenant[TENANT_NAME_SIZE];
    char sandbox_id[ID_SIZE];
    char session_id[ID_SIZE];
    int64_t expires_ms;
    uint16_t port;
    enum port_authority authority;

    struct guest_stream *stream;
    const struct port_handler *handler; /* NULL after port_finish */
    void *owner;
    uint64_t timeout_ms;
    int64_t finish_by_ms;
    bool is_connected;
    bool is_blocked;
    bool has_sent_end;
    bool has_received_end;
};

int port_fail_as_not_open(uint16_t port, struct error *error)
{
    error_set(error, ERROR_UNAVAILABLE, "port %u of the sandbox is not open", port);
    error_add_detail(error, "reason", PORT_NOT_OPEN);
    return -1;
}

void port_close(struct port_connection *connection)
{
    if (!connection)
        return;
    guest_stream_close(connection->stream);
    list_remove(&connection->node);
    free(connection);
}

static void end(struct port_connection *connection, const struct error *error)
{
    const struct port_handler *handler = connection->handler;
    void *owner = connection->owner;

    port_close(connection);
    if (handler)
        handler->on_end(owner, error);
}

/* While we read nothing from a client, its leaving cannot be seen, so a stall needs a limit. */
static void update_timeout(struct port_connection *connection)
{
    bool needs_limit = connection->is_blocked && connection->timeout_ms == 0;

    if (connection->is_connected)
        guest_stream_set_timeout(connection->stream,
                                 needs_limit ? PORT_STALL_MS : connection->timeout_ms);
}

static bool is_in_order(const struct port_connection *connection, enum message_type type)
{
    if (!connection->is_connected)
        return type == MESSAGE_OK;
    if (!connection->has_received_end)
        return type == MESSAGE_DATA || type == MESSAGE_END;
    return type == MESSAGE_OK && connection->has_sent_end;
}

static void on_message(void *owner, const struct message *message)
{
    struct port_connection *connection = owner;
    const struct port_handler *handler = connection->handler;
    struct error error;

    if (!is_in_order(connection, message->type)) {
        guest_blame(&error);
        end(connection, &error);
    } else if (connection->has_received_end ||
               (!handler && clock_monotonic_ms() >= connection->finish_by_ms)) {
        end(connection, NULL);
    } else if (message->type == MESSAGE_OK) {
        connection->is_connected = true;
        update_timeout(connection);
        if (handler)
            handler->on_connected(connection->owner);
    } else if (message->type == MESSAGE_END) {
        connection->has_received_end = true;
        if (handler)
            handler->on_data_end(connection->owner);
    } else if (handler) {
        handler->on_data(connection->owner, message->data);
    }
}

static void on_drain(void *owner)
{
    struct port_connection *connection = owner;

    connection->is_blocked = false;
    update_timeout(connection);
    if (connection->handler)
        connection->handler->on_drain(connection->owner);
}

/* The guest must not choose the status that a client sees. Only our own errors have details. */
static void on_failure(void *owner, const struct error *failure)
{
    struct port_connection *connection = owner;
    struct error error = *failure;

    connection->stream = NULL;
    if (error.code == ERROR_NOT_FOUND && !connection->is_connected)
        port_fail_as_not_open(connection->port, &error);
    else if (error.code != ERROR_BUSY && !error.details[0].key)
        error.code = ERROR_UNAVAILABLE;
    end(connection, &error);
}

static int check_room(const struct sandbox *sandbox, struct error *error)
{
    size_t on_server = 0;
    size_t of_tenant = 0;
    size_t in_sandbox = 0;

    LIST_EACH (connection, &sandbox->core->ports, struct port_connection, node) {
        on_server++;
        of_tenant += text_equal(connection->tenant, sandbox->record.tenant);
        in_sandbox += text_equal(connection->sandbox_id, sandbox->record.id);
    }
    if (in_sandbox >= PORT_CONNECTIONS_PER_SANDBOX_MAX)
        return FAIL(error, ERROR_BUSY, "the sandbox's ports have %d connections already",
                    PORT_CONNECTIONS_PER_SANDBOX_MAX);
    if (on_server >=
        PORT_CONNECTIONS_MAX - (of_tenant < PORT_CONNECTIONS_FEW ? 0 : PORT_CONNECTIONS_RESERVED))
        return FAIL(error, ERROR_BUSY, "this server has no room for another connection to a port");
    return 0;
}

struct port_connection *port_connect(struct sandbox *sandbox, const struct port_request *request,
                                     const struct port_handler *handler, void *owner,
                                     struct error *error)
{
    static const struct guest_handler guest_handler = {on_message, on_drain, on_failure};
    const struct message message = {MESSAGE_CONNECT, .connect = {request->port}};
    AUTO_FREE struct port_connection *connection = NEW(struct port_connection);

    if (check_room(sandbox, error) < 0)
        return NULL;
    *connection = (struct port_connection){
        .expires_ms = request->expires_ms,
        .port = request->port,
        .authority = request->authority,
        .stream = sandbox_open_stream(sandbox, &message, &guest_handler, connection, error),
        .handler = handler,
        .owner = owner,
    };
    if (!connection->stream)
        return NULL;
    text_copy(connection->tenant, sizeof(connection->tenant), sandbox->record.tenant);
    text_copy(connection->sandbox_id, sizeof(connection->sandbox_id), sandbox->record.id);
    if (request->authority == PORT_BY_SESSION)
        text_copy(connection->session_id, sizeof(connection->session_id), request->session_id);
    list_append(&sandbox->core->ports, &connection->node);
    return TAKE(connection);
}

bool port_send(struct port_connection *connection, struct span bytes)
{
    if (!connection->has_sent_end && !guest_stream_send_data(connection->stream, bytes)) {
        connection->is_blocked = true;
        update_timeout(connection);
    }
    return !connection->is_blocked;
}

void port_send_end(struct port_connection *connection)
{
    if (!connection->has_sent_end)
        guest_stream_send(connection->stream, &(struct message){MESSAGE_END});
    connection->has_sent_end = true;
}

void port_pause(struct port_connection *connection)
{
    guest_stream_pause(connection->stream);
}

void port_resume(struct port_connection *connection)
{
    guest_stream_resume(connection->stream);
}

void port_set_timeout(struct port_connection *connection, uint64_t timeout_ms)
{
    connection->timeout_ms = timeout_ms;
    update_timeout(connection);
}

void port_finish(struct port_connection *connection)
{
    if (!connection)
        return;
    connection->handler = NULL;
    connection->finish_by_ms = clock_monotonic_ms() + FINISH_MS;
    port_send_end(connection);
    port_set_timeout(connection, FINISH_MS);
    port_resume(connection);
}

void ports_end(struct core *core, const char *id, const struct error *why)
{
    LIST_EACH (connection, &core->ports, struct port_connection, node) {
        if (!id || text_equal(connection->session_id, id) || text_equal(connection->sandbox_id, id))
            end(connection, why);
    }
}

void ports_withdraw(const struct sandbox *sandbox, uint16_t port, enum port_authority authority)
{
    struct error why;

    error_set(&why, ERROR_FORBIDDEN, "access to port %u was withdrawn", port);
    LIST_EACH (connection, &sandbox->core->ports, struct port_connection, node) {
        if (connection->port == port && connection->authority == authority &&
            text_equal(connection->sandbox_id, sandbox->record.id))
            end(connection, &why);
    }
}

void ports_expire(struct core *core)
{
    int64_t now_ms = clock_wall_ms();
    struct error why;

    error_set(&why, ERROR_FORBIDDEN, "the session has expired");
    LIST_EACH (connection, &core->ports, struct port_connection, node) {
        if (connection->authority == PORT_BY_SESSION && connection->expires_ms <= now_ms)
            end(connection, &why);
    }
}
