/* `airlock port-forward`: local TCP ports that lead to ports in a sandbox. */
#include <errno.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/print.h"
#include "cli/remote.h"
#include "cli/tunnel.h"
#include "core/session.h"
#include "http/listener.h"

#define FORWARDS_MAX 32
/* Further clients wait in the kernel until one of these has ended. */
#define TUNNELS_MAX PORT_CONNECTIONS_PER_SANDBOX_MAX

struct forward {
    struct http_listener *listener;
    uint16_t port;
    json_t *session; /* or NULL */
};

struct forwarder {
    struct client *client;
    char sandbox_id[ID_SIZE];
    struct forward forwards[FORWARDS_MAX];
    size_t forward_count;
    struct tunnel *tunnels[TUNNELS_MAX];
    size_t tunnel_count;
};

static int listen_as_told(struct forward *forward, const char *operand, struct error *error)
{
    const char *colon = strrchr(operand, ':');
    const char *remote = colon ? colon + 1 : operand;
    AUTO_FREE char *local = xstrndup(operand, colon ? (size_t)(colon - operand) : strlen(operand));
    AUTO_FREE char *address = xprintf("%s%s", strchr(local, ':') ? "" : "127.0.0.1:", local);
    uint64_t port;

    if (!text_parse_number(span_of_text(remote), UINT16_MAX, &port) || port == 0)
        return FAIL(error, ERROR_INVALID,
                    "\"%s\" is none of PORT, LOCAL:PORT and ADDRESS:LOCAL:PORT", operand);
    forward->port = (uint16_t)port;
    forward->listener = http_listener_open(address, NULL, NULL, error);
    return forward->listener ? 0 : -1;
}

static const char *address_of(const struct forward *forward)
{
    return text_after(http_listener_url(forward->listener), "http://");
}

/* A new session and not a renewed one, so that each connection has nearly a session's life. */
static int open_session(struct forwarder *forwarder, struct forward *forward, struct error *error)
{
    AUTO_FREE char *path = xprintf(SANDBOXES_PATH "/%s/port-sessions", forwarder->sandbox_id);
    AUTO_JSON json_t *body = json_pack("{si ss}", "port", forward->port, "protocol", "tcp");

    json_decref(TAKE(forward->session));
    return client_send(forwarder->client, &(struct request){"POST", path, body}, &forward->session,
                       error);
}

static int attach(struct forwarder *forwarder, const struct forward *forward, struct dial *dial,
                  struct error *error)
{
    const struct dial_target target = {reply_text(forward->session, "id"),
                                       json_object_get(forward->session, "attach"),
                                       .stays_half_open = true};

    return dial_open(dial, forwarder->client, &target, error);
}

/* Tokens last for minutes, so a refusal is the usual sign that it is time for another. */
static int connect_tunnel(struct forwarder *forwarder, struct forward *forward, struct dial *dial,
                          struct error *error)
{
    if (forward->session && attach(forwarder, forward, dial, error) == 0)
        return 0;
    dial_close(dial);
    if (open_session(forwarder, forward, error) < 0)
        return -1;
    return attach(forwarder, forward, dial, error);
}

static void drop_tunnel(struct forwarder *forwarder, size_t index)
{
    tunnel_close(forwarder->tunnels[index]);
    free(forwarder->tunnels[index]);
    forwarder->tunnels[index] = forwarder->tunnels[--forwarder->tunnel_count];
}

/* Fails only if no later connection could do better. */
static int accept_client(struct forwarder *forwarder, struct forward *forward, struct error *error)
{
    int fd = accept4(http_listener_fd(forward->listener), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return errno == EMFILE ? FAIL_ERRNO(error, "cannot accept a connection") : 0;

    struct tunnel *tunnel = NEW(struct tunnel);
    *tunnel = (struct tunnel){.local = fd, .has_more = true};
    forwarder->tunnels[forwarder->tunnel_count++] = tunnel;
    if (connect_tunnel(forwarder, forward, &tunnel->dial, error) == 0)
        return 0;
    drop_tunnel(forwarder, forwarder->tunnel_count - 1);
    if (error->code == ERROR_NOT_FOUND || interrupt_last() != 0)
        return -1;
    print_complaint("%s", error->message);
    return 0;
}

static void advance_tunnels(struct forwarder *forwarder, const struct pollfd *watched)
{
    struct error error;

    /* Backwards, since the last takes the place of one that is dropped. */
    for (size_t i = forwarder->tunnel_count; i-- > 0;) {
        const struct pollfd *own = &watched[i * TUNNEL_POLLED_FDS];
        struct tunnel *tunnel = forwarder->tunnels[i];

        if (!tunnel->has_more && !own[0].revents && !own[1].revents)
            continue;
        int result = tunnel_advance(tunnel, &error);
        if (result < 0)
            print_complaint("%s", error.message);
        if (result <= 0)
            drop_tunnel(forwarder, i);
    }
}

static int take_turn(struct forwarder *forwarder, struct error *error)
{
    struct pollfd watched[1 + FORWARDS_MAX + TUNNELS_MAX * TUNNEL_POLLED_FDS];
    struct pollfd *listeners = &watched[1];
    struct pollfd *tunnels = &listeners[forwarder->forward_count];
    bool has_room = forwarder->tunnel_count < TUNNELS_MAX;
    bool has_work = false;

    watched[0] = (struct pollfd){interrupt_fd(), POLLIN};
    for (size_t i = 0; i < forwarder->forward_count; i++)
        listeners[i] = (struct pollfd){http_listener_fd(forwarder->forwards[i].listener),
                                       has_room ? POLLIN : 0};
    for (size_t i = 0; i < forwarder->tunnel_count; i++) {
        tunnel_describe_wait(forwarder->tunnels[i], &tunnels[i * TUNNEL_POLLED_FDS]);
        has_work |= forwarder->tunnels[i]->has_more;
    }
    poll(watched, 1 + forwarder->forward_count + forwarder->tunnel_count * TUNNEL_POLLED_FDS,
         has_work ? 0 : -1);

    advance_tunnels(forwarder, tunnels);
    for (size_t i = 0; i < forwarder->forward_count; i++) {
        if (listeners[i].revents && forwarder->tunnel_count < TUNNELS_MAX &&
            accept_client(forwarder, &forwarder->forwards[i], error) < 0)
            return -1;
    }
    return 0;
}

static void announce(const struct forward *forward, const struct arguments *arguments)
{
    if (arguments->wants_json)
        printf("{\"local\": \"%s\", \"port\": %u}\n", address_of(forward), forward->port);
    else
        printf("%s -> %u\n", address_of(forward), forward->port);
    fflush(stdout);
    if (!http_listener_is_loopback(forward->listener))
        print_complaint("anyone who can reach %s can use port %u of the sandbox",
                        address_of(forward), forward->port);
}

static int run(struct forwarder *forwarder, const struct arguments *arguments, struct error *error)
{
    if (arguments->operand_count - 1 > FORWARDS_MAX)
        return FAIL(error, ERROR_INVALID, "at most %d ports can be forwarded at once",
                    FORWARDS_MAX);
    for (size_t i = 1; i < arguments->operand_count; i++) {
        if (listen_as_told(&forwarder->forwards[forwarder->forward_count++], arguments->operands[i],
                           error) < 0)
            return -1;
    }
    interrupt_catch();
    if (client_open(forwarder->client, CLIENT_NEEDS_SERVER, error) < 0 ||
        remote_find(forwarder->client, arguments->operands[0], forwarder->sandbox_id, error) < 0)
        return -1;
    for (size_t i = 0; i < forwarder->forward_count; i++) {
        if (open_session(forwarder, &forwarder->forwards[i], error) < 0)
            return -1;
        announce(&forwarder->forwards[i], arguments);
    }
    while (!interrupt_wait(0)) {
        if (take_turn(forwarder, error) < 0)
            return -1;
    }
    return EXIT_BY_SIGNAL(interrupt_last());
}

int command_port_forward(struct client *client, const struct arguments *arguments,
                         struct error *error)
{
    struct forwarder forwarder = {client};
    int status = run(&forwarder, arguments, error);

    while (forwarder.tunnel_count > 0)
        drop_tunnel(&forwarder, 0);
    for (size_t i = 0; i < forwarder.forward_count; i++) {
        http_listener_free(forwarder.forwards[i].listener);
        json_decref(forwarder.forwards[i].session);
    }
    return status;
}
