/* The data plane: the routes that take a session's token instead of a key. */
#include "api/native/relay.h"
#include "api/native/routes.h"
#include "api/native/session_socket.h"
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
    if (call_query(call, "token") || call_query(call, "access_token") ||
        call_query(call, "data_plane_token"))
        return FAIL(error, ERROR_INVALID, "URLs get logged, so a token must travel in a header");
    if (!token)
        return 0;
    if (!session_token_is_valid(token))
        return FAIL(error, ERROR_INVALID,
                    "this route takes the session's token (" SESSION_TOKEN_PREFIX
                    " and 64 hex digits), not an API key");
    return session_authenticate(call->core, id, token, session, error) < 0 ? -1 : 1;
}

static int stream_events(struct call *call, struct error *error)
{
    AUTO_PROTOCOLS struct offered_protocols offered = read_protocols(call);
    struct session_record session;

    int found = authenticate(call, &offered, &session, error);
    if (found < 0)
        return -1;
    if (!found)
        return FAIL(error, ERROR_UNAUTHORIZED, "send the session's token as a bearer token");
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

const struct route stream_routes[] = {
    {"GET", "/v1/sessions/{session_id}/events", stream_events, .access = ACCESS_SESSION},
    {"GET", "/v1/sessions/{session_id}/attach", attach_socket, .access = ACCESS_SESSION},
    {0},
};
