#include "api/native/native.h"

#include "api/common/dispatch.h"
#include "api/native/routes.h"
#include "base/text.h"

/* Everything is also served under /api. */
static const char *path_of_exchange(const struct http_exchange *exchange)
{
    const char *path = http_request_target(exchange)->path;
    const char *rest = text_after(path, "/api/");

    return rest ? rest - 1 : path;
}

static const char *path_of(const struct call *call)
{
    return path_of_exchange(call->exchange);
}

bool native_is_for_port(const struct http_exchange *exchange)
{
    return route_match(PROXY_ROUTE, path_of_exchange(exchange), NULL);
}

static bool is_data_plane(const struct call *call)
{
    return text_after(path_of(call), "/v1/sessions/") != NULL;
}

void native_refuse(struct call *call, int status, const struct error *error)
{
    json_t *body = error_to_json(error, !is_data_plane(call));

    if (status == 401)
        http_reply_field(call->exchange, "WWW-Authenticate", "Bearer");
    if (is_data_plane(call))
        body = json_pack("{so}", "error", body);
    else
        json_object_set_new(body, "request_id", json_string(call->request_id));
    call_reply(call, status, body);
}

static int refuse_unrouted(struct call *call, struct error *error)
{
    const char *path = path_of(call);

    if (text_equal(http_request_head(call->exchange)->method, "POST")) {
        if (route_match("/v1/sandboxes/{sandbox_id}", path, NULL))
            return FAIL(error, ERROR_INVALID,
                        "a POST to a sandbox needs an `:action` after its id");
        if (route_match("/v1/sandboxes/{sandbox_id}:{action}", path, NULL))
            return FAIL(error, ERROR_INVALID, "a sandbox has no action `%s`", strchr(path, ':'));
    }
    return call_refuse_unrouted(call, route_tables, path, error);
}

/* The key comes first, so that a stranger learns nothing, not even which routes exist. */
int native_serve(struct call *call, struct error *error)
{
    const struct route *nearest = call_route(call, route_tables, path_of(call));
    bool needs_key = nearest ? nearest->access == ACCESS_KEY || nearest->access == ACCESS_ADMIN
                             : !is_data_plane(call);

    http_reply_field(call->exchange, "X-Request-Id", call->request_id);
    if (needs_key && call_authenticate(call, error) < 0)
        return -1;
    return call->route ? call_handle(call, error) : refuse_unrouted(call, error);
}
