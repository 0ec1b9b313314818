/*
 * Sharing out the connections. One belongs to the owner of its last request, or else to a
 * stranger. Nobody is limited while there is room; once there is none, strangers give way to
 * newcomers, and the reserve stays open to owners who hold little.
 */
#include "base/memory.h"
#include "base/text.h"
#include "http/connection.h"

/* A connection that has yet to bring a request for this long may be displaced. */
#define DISPLACE_AFTER_MS 1000

/* Its stream has ended, so no limit on streams counts it any more. */
static bool has_left_its_stream_unread(const struct connection *connection)
{
    return connection->is_patient && !connection->exchange &&
           connection_now(connection) >=
               connection->progress_at + connection->server->options.limits.write_ms;
}

static bool dawdles(const struct connection *connection)
{
    return connection->phase == CONNECTION_AWAITING && !connection->is_surplus &&
           connection->output.length == 0 &&
           connection->waiting_since <= connection_now(connection) - DISPLACE_AFTER_MS;
}

static struct connection *find_dawdler(struct http_server *server)
{
    struct connection *chosen = NULL;

    LIST_EACH (connection, &server->connections, struct connection, node) {
        if (!chosen && has_left_its_stream_unread(connection))
            chosen = connection;
        if (dawdles(connection) && (!chosen || connection->waiting_since <= chosen->waiting_since))
            chosen = connection;
    }
    return chosen;
}

/* The oldest. A newcomer is a stranger too, and so has until half a reserve of others have come. */
static struct connection *find_excess_stranger(struct http_server *server)
{
    struct connection *oldest = NULL;
    size_t count = 0;

    LIST_EACH (connection, &server->connections, struct connection, node) {
        if (!connection->owner && !connection->is_surplus && count++ == 0)
            oldest = connection;
    }
    return count > server->options.limits.reserve / 2 ? oldest : NULL;
}

bool server_displace_one(struct http_server *server)
{
    struct connection *chosen = find_dawdler(server) ?: find_excess_stranger(server);

    if (chosen)
        connection_close(chosen);
    return chosen != NULL;
}

static bool has_room_for(const struct connection *claimed, const char *owner)
{
    struct http_server *server = claimed->server;
    const struct http_limits *limits = &server->options.limits;
    size_t taken = 0;
    size_t held = 0;

    if (server->connection_count + limits->reserve <= limits->connections)
        return true;
    LIST_EACH (other, &server->connections, struct connection, node) {
        if (other == claimed || !other->owner || dawdles(other))
            continue;
        taken++;
        held += text_equal(other->owner, owner);
    }
    return taken + limits->reserve < limits->connections || held < limits->share;
}

bool http_claim(struct http_exchange *exchange, const char *owner)
{
    struct connection *connection = exchange->connection;

    if (exchange->owner)
        return connection->owner != NULL;
    exchange->owner = xstrdup(owner);
    free(TAKE(connection->owner));
    if (has_room_for(connection, owner))
        connection->owner = xstrdup(owner);
    else
        exchange->keeps_alive = false;
    return connection->owner != NULL;
}

const char *http_request_owner(const struct http_exchange *exchange)
{
    return exchange->owner;
}
