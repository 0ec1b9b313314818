/* Guest ports, as E2B's clients reach them. */
#include "api/e2b/guest.h"
#include "api/e2b/sandbox_fields.h"
#include "api/proxy/proxy.h"
#include "core/exposure.h"
#include "core/terms.h"

#define TRAFFIC_TOKEN_HEADER "E2B-Traffic-Access-Token"

static void refuse(struct call *call, int status, const struct error *error)
{
    char id[E2B_ID_SIZE];

    if (!error_has_reason(error, PORT_NOT_OPEN)) {
        e2b_refuse_for_guest(call, status, error);
        return;
    }
    e2b_id_of(call->sandbox_id, id);
    call_reply(call, 502,
               json_pack("{si ss ss}", "code", 502, "message",
                         "The sandbox is running but port is not open", "sandboxId", id));
}

int e2b_serve_port(struct call *call, struct sandbox *sandbox, uint16_t port, bool has_own_origin,
                   struct error *error)
{
    struct terms_record terms;
    char masked_host[MASKED_HOST_SIZE];
    char traffic_token[TOKEN_SIZE];
    char access_token[TOKEN_SIZE];

    if (terms_get(sandbox, &terms, error) < 0)
        return -1;
    e2b_mask_fill(terms.masked_host, port, masked_host);
    e2b_traffic_token(call->api, sandbox->record.id, traffic_token);
    envd_token(call->api, sandbox->record.id, access_token);

    /* The interpreter's SDKs always send the token. */
    bool is_public = terms.has_public_ports && port != INTERPRETER_PORT;
    bool has_token = token_equal(call_header(call, TRAFFIC_TOKEN_HEADER), traffic_token);
    const struct proxy_request proxied = {
        .destination = {port, has_token ? PORT_BY_TOKEN : PORT_BY_ANYONE},
        .has_own_origin = has_own_origin,
        .masked_host = *masked_host ? masked_host : NULL,
        .secrets = {traffic_token, access_token},
    };

    call->refuse = refuse;
    /* This comes first, so that a stranger wakes nothing. */
    if (exposure_admit(sandbox, &proxied.destination, is_public, error) < 0) {
        if (error->code == ERROR_FORBIDDEN)
            error_wrap(error, "send the sandbox's traffic token in " TRAFFIC_TOKEN_HEADER);
        return -1;
    }
    /* A public port's visitors must not use up its tenant's share of the connections. */
    call_address(call, sandbox);
    if ((has_token && call_claim(call, call->tenant, error) < 0) ||
        sandbox_use(sandbox, ACTIVITY_ACCESS, error) < 0)
        return -1;
    return proxy_serve(call, sandbox, &proxied, error);
}
