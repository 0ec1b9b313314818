#include "api/e2b/control.h"

#include "api/common/dispatch.h"
#include "api/e2b/describe.h"
#include "api/e2b/sandbox_fields.h"
#include "base/memory.h"
#include "base/text.h"

static int get_health(struct call *call, struct error *error)
{
    if (!call->core->ready)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is starting or stopping");
    return call_reply(call, 204, NULL);
}

static const struct route health_routes[] = {
    {"GET", "/health", get_health, BODY_UNREAD, ACCESS_PUBLIC},
    {0},
};

// clang-format off
static const struct route *const control_tables[] = {
    e2b_metric_routes, /* first, or "metrics" would read as a sandbox's id */
    e2b_sandbox_routes,
    e2b_list_routes,
    e2b_timeout_routes,
    e2b_pause_routes,
    e2b_tag_routes, /* before the next, or "tags" would read as a template's name */
    e2b_snapshot_routes,
    e2b_build_routes,
    e2b_build_file_routes,
    e2b_template_routes,
    e2b_log_routes,
    e2b_network_routes,
    e2b_secret_routes,
    health_routes,
    NULL,
};
// clang-format on

/* How E2B's paths begin. None is the native API's. */
static const struct area {
    const char *root;
    const char *missing; /* what its unknown routes are for, or NULL */
} areas[] = {
    {"/access-tokens", "E2B's access tokens; make keys with `airlock key create`"},
    {"/admin", "E2B's administration"},
    {"/api-keys", "E2B's key management; make keys with `airlock key create`"},
    {"/events", "lifecycle events and webhooks"},
    {"/health"},
    {"/nodes", "E2B's administration"},
    {"/sandboxes"},
    {"/secrets"},
    {"/snapshots"},
    {"/teams", "teams"},
    {"/templates", "publishing templates, or this way to build or read them"},
    {"/v2/templates", "publishing templates, or this way to build or read them"},
    {"/v2"},
    {"/v3"},
    {"/volumecontent", "volumes"},
    {"/volumes", "volumes"},
};

static const struct area *area_of(const struct http_exchange *exchange)
{
    for (size_t i = 0; i < ARRAY_SIZE(areas); i++) {
        const char *rest = text_after(http_request_target(exchange)->path, areas[i].root);

        if (rest && (*rest == '/' || !*rest))
            return &areas[i];
    }
    return NULL;
}

bool e2b_is_for_control(const struct http_exchange *exchange)
{
    return area_of(exchange) != NULL;
}

void e2b_refuse(struct call *call, int status, const struct error *error)
{
    /* E2B has one status for all bad requests, and its Python SDK knows no others. */
    if (status == 412 || status == 415 || status == 422)
        status = 400;
    call_reply(call, status,
               json_pack("{si so}", "code", status, "message", json_text(error->message)));
}

/* Not 404, which the SDKs would take for the absence of a sandbox or a volume. */
static int refuse_unsupported(struct call *call, const char *path)
{
    const char *method = http_request_head(call->exchange)->method;
    const char *missing = area_of(call->exchange)->missing;
    struct error error;

    if (missing)
        error_set(&error, ERROR_INVALID, "Airlock does not support %s (%s %s)", missing, method,
                  path);
    else
        error_set(&error, ERROR_INVALID, "Airlock does not support %s %s", method, path);
    call_fail_with_status(call, 501, &error);
    return 0;
}

int e2b_serve_control(struct call *call, struct error *error)
{
    const char *path = http_request_target(call->exchange)->path;

    http_reply_field(call->exchange, "X-Request-Id", call->request_id);
    call_route(call, control_tables, path);
    if (!(call->route && call->route->access == ACCESS_PUBLIC) &&
        call_authenticate(call, error) < 0)
        return -1;
    return call->route ? call_handle(call, error) : refuse_unsupported(call, path);
}

struct sandbox *e2b_sandbox_named(const struct call *call, const char *id, struct error *error)
{
    char native_id[ID_SIZE];
    struct sandbox *sandbox = NULL;

    if (e2b_id_parse(id, SANDBOX_ID_PREFIX, native_id))
        sandbox = sandbox_find(call->core, call->tenant, native_id, error);
    if (sandbox && sandbox->record.state != SANDBOX_DELETING)
        return sandbox;
    error_set(error, ERROR_NOT_FOUND, "there is no sandbox %s", id);
    return NULL;
}

struct sandbox *e2b_sandbox(const struct call *call, struct error *error)
{
    const char *id = call_parameter(call, "sandbox_id");
    struct sandbox *sandbox = e2b_sandbox_named(call, id, error);

    if (!sandbox || e2b_state_of(sandbox) != E2B_GONE)
        return sandbox;
    error_set(error, ERROR_NOT_FOUND, "the sandbox %s has ended: %s", id,
              sandbox->record.failure ? sandbox->record.failure : "it was killed");
    return NULL;
}

struct sandbox *e2b_sandbox_of(const struct call *call, const struct operation_record *operation,
                               struct error *error)
{
    return sandbox_find(call->core, call->tenant, operation->sandbox_id, error);
}

int64_t e2b_default_timeout(const struct call *call)
{
    return text_after(call->route->path, "/v2/") ? E2B_TIMEOUT_DEFAULT : E2B_OLD_TIMEOUT_DEFAULT;
}

json_t *e2b_json_as_text(const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

    CHECK(text);
    return json_string(text);
}

json_t *e2b_strings(json_t *map)
{
    json_t *strings = json_object();
    const char *key;
    json_t *value;

    json_object_foreach (map, key, value)
        json_object_set_new(strings, key,
                            json_is_string(value) ? json_incref(value) : e2b_json_as_text(value));
    return strings;
}
