#include "api/e2b/guest.h"

#include <strings.h>

#include "api/common/dispatch.h"
#include "api/e2b/describe.h"
#include "base/memory.h"
#include "base/text.h"

#define ACCESS_TOKEN_HEADER "X-Access-Token"
#define SANDBOX_ID_HEADER "E2b-Sandbox-Id"
#define SANDBOX_PORT_HEADER "E2b-Sandbox-Port"

// clang-format off
static const struct route *const envd_tables[] = {
    envd_routes,
    envd_process_routes,
    envd_file_routes,
    envd_filesystem_routes,
    NULL,
};
// clang-format on

/* Where a request is going. */
struct destination {
    bool names_sandbox; /* otherwise a token or a signature has to tell */
    bool has_own_origin;
    char sandbox_id[ID_SIZE]; /* "" if no sandbox could have the id that it names */
    uint16_t port;            /* 0 if it is malformed */
};

void envd_token(const struct api *api, const char *native_id, char token[TOKEN_SIZE])
{
    api_derive_token(api, "envd", native_id, token);
}

void e2b_traffic_token(const struct api *api, const char *native_id, char token[TOKEN_SIZE])
{
    api_derive_token(api, "traffic", native_id, token);
}

static bool is_envd_path(const char *path)
{
    for (const struct route *const *table = envd_tables; *table; table++) {
        for (const struct route *route = *table; route->method; route++) {
            if (route_match(route->path, path, NULL))
                return true;
        }
    }
    return false;
}

/* The host comes first: a guest's page can set headers, and must not leave its origin with them. */
static bool find_destination(const struct http_exchange *exchange, struct destination *to)
{
    const struct http_head *head = http_request_head(exchange);
    const char *path = http_request_target(exchange)->path;
    const char *host = http_head_field(head, "Host");
    const char *id = http_head_field(head, SANDBOX_ID_HEADER);
    const char *port = http_head_field(head, SANDBOX_PORT_HEADER);
    char id_in_host[E2B_ID_SIZE];

    *to = (struct destination){0};
    to->has_own_origin = host && e2b_host_parse(host, &to->port, id_in_host);
    if (to->has_own_origin)
        id = id_in_host;
    else if (!port)
        to->port = ENVD_PORT;
    else if (!e2b_port_parse(port, &to->port))
        to->port = 0;

    /* Older Python SDKs put envd's routing headers on their request to connect. */
    if (!to->has_own_origin && to->port == ENVD_PORT && text_after(path, "/sandboxes/"))
        return false;
    to->names_sandbox = id || port;
    if (id && !e2b_id_parse(id, SANDBOX_ID_PREFIX, to->sandbox_id))
        to->sandbox_id[0] = '\0';
    return to->names_sandbox || text_equal(path, "/files") ||
           (http_head_field(head, ACCESS_TOKEN_HEADER) && is_envd_path(path));
}

bool e2b_is_for_guest(const struct http_exchange *exchange)
{
    struct destination ignored;

    return find_destination(exchange, &ignored);
}

bool e2b_is_for_port(const struct http_exchange *exchange)
{
    struct destination to;

    return find_destination(exchange, &to) && to.port != ENVD_PORT;
}

/* Refusals. */

bool e2b_sandbox_is_away(const struct call *call, const struct error *error)
{
    if (error_has_reason(error, "sandbox_not_running"))
        return true;
    if (!*call->sandbox_id)
        return false;

    const struct sandbox *sandbox = sandbox_lookup(call->core, call->sandbox_id);
    return !sandbox || e2b_state_of(sandbox) == E2B_GONE;
}

void e2b_refuse_for_guest(struct call *call, int status, const struct error *error)
{
    char id[E2B_ID_SIZE] = "";

    if (!e2b_sandbox_is_away(call, error)) {
        e2b_refuse(call, status, error);
        return;
    }
    if (*call->sandbox_id)
        e2b_id_of(call->sandbox_id, id);
    call_reply(call, 502,
               json_pack("{si ss ss}", "code", 502, "message", "The sandbox was not found",
                         "sandboxId", id));
}

int e2b_fail_as_away(struct error *error)
{
    error_set(error, ERROR_CONFLICT, "the sandbox does not run");
    error_add_detail(error, "reason", "sandbox_not_running");
    return -1;
}

int e2b_admit(struct call *call, struct sandbox *sandbox, struct error *error)
{
    call_address(call, sandbox);
    if (call_claim(call, call->tenant, error) < 0)
        return -1;
    return sandbox_use(sandbox, ACTIVITY_ACCESS, error);
}

/* envd. */

int envd_user_named(const struct call *call, const char *name, char user[ENVD_USER_SIZE],
                    struct error *error)
{
    if (!*name) {
        const struct sandbox *sandbox = call_sandbox(call, error);
        if (!sandbox)
            return -1;
        name = sandbox->record.user;
    }
    if (!text_copy(user, ENVD_USER_SIZE, name))
        return FAIL(error, ERROR_UNAUTHORIZED, "the user's name is longer than %d bytes",
                    ENVD_USER_SIZE - 1);
    return 0;
}

int envd_user(const struct call *call, char user[ENVD_USER_SIZE], struct error *error)
{
    static const char scheme[] = "Basic ";
    const char *authorization = call_header(call, "Authorization");
    AUTO_BUFFER struct buffer credentials = {0};

    if (authorization && strncasecmp(authorization, scheme, strlen(scheme)) == 0 &&
        !base64_decode(&credentials, span_of_text(authorization + strlen(scheme))))
        return FAIL(error, ERROR_UNAUTHORIZED, "the Authorization header is not valid base64");

    const char *text = buffer_text(&credentials);
    AUTO_FREE char *name = xstrndup(text, strcspn(text, ":"));
    return envd_user_named(call, name, user, error);
}

/* Tokens are never sent unasked, as cookies are, so pages of any origin may call envd. */
static int answer_preflight(struct call *call)
{
    const char *headers = call_header(call, "Access-Control-Request-Headers");

    http_reply_field(call->exchange, "Access-Control-Allow-Methods", "GET, HEAD, POST");
    if (headers)
        http_reply_field(call->exchange, "Access-Control-Allow-Headers", headers);
    return call_reply(call, 204, NULL);
}

static int check_envd_access(struct call *call, struct sandbox *sandbox, struct error *error)
{
    enum route_access access = call->route ? call->route->access : ACCESS_KEY;
    const char *offered = call_header(call, ACCESS_TOKEN_HEADER);
    char token[TOKEN_SIZE];

    if (access == ACCESS_SESSION && !offered)
        return 0;
    if (!sandbox)
        return FAIL(error, ERROR_INVALID, "name a sandbox with the header " SANDBOX_ID_HEADER);
    if (access == ACCESS_PUBLIC) {
        call_address(call, sandbox);
        return 0;
    }
    envd_token(call->api, sandbox->record.id, token);
    if (!token_equal(offered, token))
        return FAIL(error, ERROR_UNAUTHORIZED,
                    "send this sandbox's access token in the header X-Access-Token");
    return e2b_admit(call, sandbox, error);
}

static int serve_envd(struct call *call, struct sandbox *sandbox, struct error *error)
{
    const char *path = http_request_target(call->exchange)->path;

    /* The guest chose these bytes, and this may be the API's origin. */
    http_reply_field(call->exchange, "Content-Security-Policy", "sandbox; default-src 'none'");
    http_reply_field(call->exchange, "X-Content-Type-Options", "nosniff");
    if (call_header(call, "Origin"))
        http_reply_field(call->exchange, "Access-Control-Allow-Origin", "*");
    if (text_equal(http_request_head(call->exchange)->method, "OPTIONS"))
        return answer_preflight(call);

    call_route(call, envd_tables, path);
    if (check_envd_access(call, sandbox, error) < 0)
        return -1;
    return call->route ? call_handle(call, error)
                       : call_refuse_unrouted(call, envd_tables, path, error);
}

/* Once they have connected, older Python SDKs send the token and nothing else. */
static int serve_by_token(struct call *call, struct error *error)
{
    const char *offered = call_header(call, ACCESS_TOKEN_HEADER);
    char token[TOKEN_SIZE];

    if (!offered)
        return serve_envd(call, NULL, error);
    LIST_EACH (sandbox, &call->core->sandboxes, struct sandbox, node) {
        envd_token(call->api, sandbox->record.id, token);
        if (token_equal(offered, token))
            return serve_envd(call, sandbox, error);
    }
    return e2b_fail_as_away(error);
}

int e2b_serve_guest(struct call *call, struct error *error)
{
    struct destination to;

    CHECK(find_destination(call->exchange, &to));
    if (!to.names_sandbox)
        return serve_by_token(call, error);
    if (to.port == 0)
        return FAIL(error, ERROR_INVALID, "the sandbox's port must be a number from 1 to 65535");

    struct sandbox *sandbox = sandbox_lookup(call->core, to.sandbox_id);
    text_copy(call->sandbox_id, sizeof(call->sandbox_id), to.sandbox_id);
    if (!sandbox)
        return e2b_fail_as_away(error);
    return to.port == ENVD_PORT ? serve_envd(call, sandbox, error)
                                : e2b_serve_port(call, sandbox, to.port, to.has_own_origin, error);
}
