/* Sandboxes: create and kill. */
#include "api/common/fields.h"
#include "api/e2b/control.h"
#include "api/e2b/guest.h"
#include "api/e2b/network.h"
#include "base/memory.h"

/* With the port that the client reached us on, which a tunnel may have changed. */
static char *domain_for(const struct call *call)
{
    const char *host = call_header(call, "Host");
    const char *colon = host ? strrchr(host, ':') : NULL;
    uint16_t port;

    if (call->api->domain)
        return xstrdup(call->api->domain);
    return colon && e2b_port_parse(colon + 1, &port) ? xprintf("localhost:%u", port)
                                                     : xstrdup("localhost");
}

static int reply_created(struct call *call, const struct operation_record *operation,
                         struct error *error)
{
    const struct sandbox *sandbox =
        sandbox_find(call->core, call->tenant, operation->sandbox_id, error);
    AUTO_FREE char *domain = domain_for(call);
    char id[E2B_ID_SIZE];
    char access_token[TOKEN_SIZE];
    char traffic_token[TOKEN_SIZE];

    if (!sandbox)
        return -1;
    e2b_id_of(sandbox->record.id, id);
    envd_token(call->api, sandbox->record.id, access_token);
    e2b_traffic_token(call->api, sandbox->record.id, traffic_token);
    return call_reply(call, 201,
                      json_pack("{ss ss ss ss ss ss ss}", "sandboxID", id, "templateID",
                                sandbox->record.template_name, "clientID", "airlock", "envdVersion",
                                ENVD_VERSION, "envdAccessToken", access_token, "trafficAccessToken",
                                traffic_token, "domain", domain));
}

static int create_sandbox(struct call *call, struct error *error)
{
    struct sandbox_request request = {.tenant = call->tenant};
    struct operation_record operation;
    AUTO_JSON json_t *policy = NULL;

    if (field_require(call->body, "templateID", error) < 0 ||
        field_text(call->body, "templateID", 1, KIB(1), &request.template_reference, error) < 0 ||
        field_env(call->body, "envVars", ENV_NAMES_ANY, &request.env, error) < 0 ||
        field_metadata(call->body, "metadata", &request.metadata, error) < 0 ||
        e2b_network_read(call->core, call->tenant, call->body, &policy, error) < 0)
        return -1;
    request.network_policy = policy;
    if (sandbox_create(call->core, &request, NULL, &operation, error) < 0)
        return -1;
    return e2b_await(call, &operation, reply_created, error);
}

static int kill_sandbox(struct call *call, struct error *error)
{
    struct sandbox *sandbox = e2b_sandbox(call, error);
    struct operation_record operation;

    if (!sandbox || sandbox_delete(sandbox, NULL, &operation, error) < 0)
        return -1;
    return e2b_await(call, &operation, e2b_reply_done, error);
}

const struct route e2b_sandbox_routes[] = {
    {"POST", "/sandboxes", create_sandbox, BODY_JSON_SECRET},
    {"POST", "/v2/sandboxes", create_sandbox, BODY_JSON_SECRET},
    {"DELETE", "/sandboxes/{sandbox_id}", kill_sandbox},
    {0},
};
