/* The data plane: the routes that take a session's token instead of a key. */
#include "api/native/relay.h"
#include "api/native/routes.h"
#include "api/native/session_socket.h"
#include "api/proxy/proxy.h"
#include "base/memory.h"
#include "base/text.h"

/* A browser can put a token nowhere but among the subprotocols that it offers. */
struct offered_protocols {
    char *token;
    char *other;
};

static void offered_protocols_release(struct offered_protocols *offered)
{
    free(offered->token);
    free(offered->other);
}

#define AUTO_PROTOCOLS __attribute__((cleanup(offered_protocols_release)))

static struct offered_protocols read_protocols(const struct call *call)
{
    const char *header = call_header(call, "Sec-WebSocket-Protocol");
    struct span list = span_of_text(header ? header : "");
    struct offered_protocols offered = {0};
    struct span item;

    while (http_list_next(&list, &item)) {
        AUTO_FREE char *name = xstrndup((const char *)item.data, item.length);
        char **place = text_after(name, SESSION_TOKEN_PREFIX) ? &offered.token : &offered.other;

        if (!*place)
            *place = TAKE(name);
    }
    return offered;
}

/* 1 with the session, or 0 if the request shows no token. */
static int authenticate(const struct call *call, const struct offered_protocols *offered,
                        struct session_record *session, struct error *error)
{
    const char *id = call_parameter(call, "session_id");
    const char *bearer = call_bearer_token(call);
    const char *token = bearer ? bearer : offered->token;

    if (!session_id_is_valid(id))
        return FAIL(error, ERROR_INVALID, "the session id is malformed");
    /* A guest's server may have parameters of these names. */
    if (!text_equal(call->route->path, PROXY_ROUTE) &&
        (call_query(call, "token") || call_query(call, "access_token") ||
         call_query(call, "data_plane_token")))
        return FAIL(error, ERROR_INVALID, "URLs get logged, so a token must travel in a header");
    if (!token)
        return 0;
    if (!session_token_is_valid(token))
        return FAIL(error, ERROR_INVALID,
                    "this route takes the session's token (" SESSION_TOKEN_PREFIX
                    " and 64 hex digits), not an API key");
    if (session_authenticate(call->core, id, token, session, error) < 0)
        return -1;
    return call_claim(call, session->tenant, error) < 0 ? -1 : 1;
}

static int require_session(const struct call *call, struct session_record *session,
                           struct error *error)
{
    AUTO_PROTOCOLS struct offered_protocols offered = read_protocols(call);
    int found = authenticate(call, &offered, session, error);

    if (found == 0)
        return FAIL(error, ERROR_UNAUTHORIZED, "send the session's token as a bearer token");
    return found;
}

static int stream_events(struct call *call, struct error *error)
{
    struct session_record session;

    if (require_session(call, &session, error) < 0)
        return -1;
    if (session.kind == SESSION_PORT)
        return FAIL(error, ERROR_INVALID, "a port session has no events");
    if (session.kind == SESSION_TERMINAL || (session.has_terminal && session.state < SESSION_OPEN))
        return FAIL(error, ERROR_INVALID, "a terminal needs the session's WebSocket");
    return relay_as_events(call, &session, 200, NULL, error);
}

static int attach_socket(struct call *call, struct error *error)
{
    AUTO_PROTOCOLS struct offered_protocols offered = read_protocols(call);
    struct session_record session;

    int found = authenticate(call, &offered, &session, error);
    if (found < 0)
        return -1;
    /* A browser hangs up unless one of its subprotocols is chosen. */
    return session_socket_start(call, found ? &session : NULL,
                                offered.other ? offered.other : offered.token, error);
}

static int proxy_to_port(struct call *call, struct error *error)
{
    const char *path = http_request_target(call->exchange)->path;
    struct proxy_request request = {0};
    struct session_record session;

    if (require_session(call, &session, error) < 0)
        return -1;
    if (!session_is_proxied(&session))
        return FAIL(error, ERROR_INVALID, "only an `http` port session has a proxy");
    request.prefix_length = (size_t)(strstr(path, PROXY_SEGMENT) - path) + strlen(PROXY_SEGMENT);

    struct sandbox *sandbox = session_use_port(call->core, &session, &request.destination, error);
    return sandbox ? proxy_serve(call, sandbox, &request, error) : -1;
}

const struct route stream_routes[] = {
    {"GET", "/v1/sessions/{session_id}/events", stream_events, .access = ACCESS_SESSION},
    {"GET", "/v1/sessions/{session_id}/attach", attach_socket, .access = ACCESS_SESSION},
    {"*", PROXY_ROUTE, proxy_to_port, .access = ACCESS_SESSION},
    {0},
};
