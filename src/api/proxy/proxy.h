/*
 * Passes one HTTP request to a server in a guest, and its reply back, both as they come. Each
 * request gets a connection of its own, so no reply can be taken for the answer to another. The
 * guest's bytes are hostile, and this is the one place where the server parses them as HTTP.
 */
#pragma once

#include "api/common/call.h"
#include "core/port.h"

#define PROXY_SECRETS_MAX 2

/* It runs any code for anyone who reaches it. */
#define INTERPRETER_PORT 49999

struct proxy_request {
    struct port_request destination;
    /* False if the client addressed the API's own host. */
    bool has_own_origin;
    /* How much of the path is ours, and is not shown to the guest. */
    size_t prefix_length;
    /* The Host to show instead of the usual one, or NULL. */
    const char *masked_host;
    /* Tokens that the guest must not see. API keys and the tokens of sessions need no mention. */
    const char *secrets[PROXY_SECRETS_MAX + 1];
};

/*
 * The caller has checked the client's authority. Returns as a route's handler does. If the guest
 * gives no usable reply, the call fails with ERROR_UPSTREAM.
 */
int proxy_serve(struct call *call, struct sandbox *sandbox, const struct proxy_request *request,
                struct error *error);
