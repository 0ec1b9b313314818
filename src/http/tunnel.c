#include "http/tunnel.h"

#include "http/connection.h"

void http_tunnel_start(struct http_exchange *exchange)
{
    if (exchange->reply != REPLY_NONE)
        return;
    CHECK(exchange->body.state == HTTP_BODY_ENDED);
    http_reply_field(exchange, "Connection", "Upgrade");
    reply_write_head(exchange, 101);

    exchange->connection->is_patient = true;
    exchange->is_tunnel = true;
    exchange->keeps_alive = false;
    exchange->reply_remaining = HTTP_LENGTH_UNKNOWN;
    exchange->body.state = HTTP_BODY_UNTIL_CLOSE;
    exchange->has_read_all = false;
    exchange->is_reading = true;
    connection_flush(exchange->connection);
}
