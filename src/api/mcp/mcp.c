#include "api/mcp/mcp.h"

#include "api/common/dispatch.h"
#include "api/common/fields.h"
#include "api/mcp/tools.h"
#include "base/text.h"

/* Short, since a new server may come with another profile. */
#define CACHE_TTL_MS 60000

static const char instructions[] =
    "Airlock runs commands and code in sandboxes: Linux microVMs, apart from the user's machine "
    "and "
    "its files. Create one, pass its sandbox_id to the other tools, and delete it when the work is "
    "done. Take a checkpoint before a risky step, and fork to try several approaches at once.";

static const struct tool *const tool_tables[] = {sandbox_tools, run_tools, file_tools};

/* Methods. Each replies, or has a tool do that. */

static int reply(struct task *task, json_t *result)
{
    return call_reply(task->call, 200, rpc_result(&task->request, result));
}

static int reply_cacheable(struct task *task, json_t *result)
{
    if (task->request.version)
        json_object_update_new(
            result, json_pack("{si ss}", "ttlMs", CACHE_TTL_MS, "cacheScope", "private"));
    return reply(task, result);
}

/* Clients that begin with a handshake take an error status for a failure of the transport. */
static int refuse_request(struct task *task, int status, json_t *response)
{
    return call_reply(task->call, task->request.version ? status : 200, response);
}

static json_t *introduction(void)
{
    return json_pack("{s{s{}} ss}", "capabilities", "tools", "instructions", instructions);
}

static int discover(struct task *task)
{
    json_t *result = introduction();

    json_object_set_new(result, "supportedVersions", rpc_versions());
    return reply_cacheable(task, result);
}

/* The session is stored nowhere. It only tells whose request a cancellation means. */
static int initialize(struct task *task)
{
    const char *wanted = json_string_value(field_get(task->request.params, "protocolVersion"));
    json_t *result = introduction();
    char session[ID_SIZE];

    id_generate(session, "mcp_");
    http_reply_field(task->call->exchange, SESSION_FIELD, session);
    json_object_set_new(result, "protocolVersion", json_string(rpc_agree_on_version(wanted)));
    json_object_set_new(result, "serverInfo", rpc_server_info());
    return reply(task, result);
}

static int ping(struct task *task)
{
    return reply(task, json_object());
}

static json_t *describe_tool(const struct tool *tool, const struct profile *profile)
{
    AUTO_BUFFER struct buffer description = {0};

    buffer_printf(&description, "%s", tool->description);
    if (tool->describes_profile)
        profile_describe(profile, &description);
    return json_pack("{ss ss ss so s{sb sb sb}}", "name", tool->name, "title", tool->title,
                     "description", buffer_text(&description), "inputSchema",
                     parameters_to_schema(tool->parameters), "annotations", "readOnlyHint",
                     tool->effect == TOOL_READS, "destructiveHint", tool->effect >= TOOL_DESTROYS,
                     "openWorldHint", tool->effect == TOOL_RUNS && profile->network_policy);
}

static int list_tools(struct task *task)
{
    json_t *tools = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(tool_tables); i++) {
        for (const struct tool *tool = tool_tables[i]; tool->name; tool++)
            json_array_append_new(tools, describe_tool(tool, &task->profile));
    }
    return reply_cacheable(task, json_pack("{so}", "tools", tools));
}

static const struct tool *find_tool(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(tool_tables); i++) {
        for (const struct tool *tool = tool_tables[i]; tool->name; tool++) {
            if (text_equal(tool->name, name))
                return tool;
        }
    }
    return NULL;
}

static int call_tool(struct task *task)
{
    const struct rpc_message *request = &task->request;
    const char *name = json_string_value(field_get(request->params, "name")) ?: "";
    const struct tool *tool = find_tool(name);
    json_t *arguments = NULL;
    struct error error;

    if (!tool)
        error_set(&error, ERROR_INVALID, "there is no tool \"%s\"", name);
    if (!tool || field_object(request->params, "arguments", &arguments, &error) < 0)
        return refuse_request(task, 400,
                              rpc_error(request->id, RPC_INVALID_PARAMS, "%s", error.message));

    task->arguments = arguments ? json_incref(arguments) : json_object();
    if (parameters_check(tool->parameters, task->arguments, &error) < 0 ||
        tool->start(task, &error) < 0)
        task_fail(task, &error);
    return 0;
}

static const struct {
    const char *name;
    int (*answer)(struct task *task);
    bool needs_handshake;
} methods[] = {
    {"server/discover", discover}, {"initialize", initialize, true}, {"ping", ping, true},
    {"tools/list", list_tools},    {"tools/call", call_tool},
};

/* Transport. */

static int answer(struct task *task, json_t *profile, struct error *error)
{
    const struct rpc_message *request = &task->request;

    if (!request->id) {
        task_cancel_other(task, rpc_canceled_id(request));
        return call_reply(task->call, 202, NULL);
    }
    if (task_take_profile(task, profile, error) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
        if (text_equal(methods[i].name, request->method) &&
            !(methods[i].needs_handshake && request->version))
            return methods[i].answer(task);
    }
    return refuse_request(
        task, 404,
        rpc_error(request->id, RPC_METHOD_NOT_FOUND, "there is no method %s", request->method));
}

static int serve_host(struct call *call, struct error *error)
{
    struct task *task = task_open(call);
    json_t *refusal = rpc_parse(http_body_collected(call->exchange), &task->document)
                          ?: rpc_read(task->document, &task->request);

    if (!refusal && task->request.id)
        refusal = rpc_check_head(&task->request, http_request_head(call->exchange));
    return refusal ? call_reply(call, 400, refusal) : answer(task, call->api->mcp_profile, error);
}

static int serve_bridge(struct call *call, struct error *error)
{
    struct task *task = task_open(call);
    json_t *refusal = rpc_read(field_get(call->body, "message"), &task->request);

    return refusal ? call_reply(call, 400, refusal)
                   : answer(task, field_get(call->body, "profile"), error);
}

static const struct route routes[] = {
    {"POST", MCP_PATH, serve_host, BODY_BYTES, .body_max = RPC_MESSAGE_MAX},
    {"POST", MCP_PATH "/", serve_host, BODY_BYTES, .body_max = RPC_MESSAGE_MAX},
    {"POST", MCP_BRIDGE_PATH, serve_bridge, BODY_JSON, .body_max = RPC_MESSAGE_MAX},
    {0},
};

bool mcp_claims(const struct http_exchange *exchange)
{
    const char *rest = text_after(http_request_target(exchange)->path, MCP_PATH);

    return rest && (*rest == '\0' || *rest == '/');
}

int mcp_serve(struct call *call, struct error *error)
{
    static const struct route *const tables[] = {routes, NULL};
    const char *path = http_request_target(call->exchange)->path;

    http_reply_field(call->exchange, "X-Request-Id", call->request_id);
    /* No page has business here, and one that has rebound its name would look like our own. */
    if (call_header(call, "Origin"))
        return FAIL(error, ERROR_FORBIDDEN, "MCP is not served to web pages, which send an Origin");
    if (call_authenticate(call, error) < 0)
        return -1;
    call_route(call, tables, path);
    return call->route ? call_handle(call, error) : call_refuse_unrouted(call, tables, path, error);
}

void mcp_refuse(struct call *call, int status, const struct error *error)
{
    if (status == 401)
        http_reply_field(call->exchange, "WWW-Authenticate", "Bearer");
    call_reply(call, status,
               rpc_error(NULL, status >= 500 ? RPC_INTERNAL_ERROR : RPC_INVALID_REQUEST, "%s",
                         error->message));
}
