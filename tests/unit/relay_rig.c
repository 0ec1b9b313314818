#include "relay_rig.h"

#include "base/memory.h"
#include "base/text.h"
#include "gateway/credentials.h"
#include "gateway/gateway.h"
#include "proto/policy.h"

#define SECRET_ID "3f0c1f0e-8a53-4c1b-9d0a-5b7e6f1a2c34"

struct gateway gateway;
struct rig rig;

static void set_policy(const char *denied_prefix)
{
    struct error error;
    json_t *document = json_pack(
        "{s:{s:s, s:[{s:s}], s:[{s:s, s:s}, {s:s, s:[s]}]}, s:[{s:s, s:{s:s, s:s}, s:[s], s:[{s:s, "
        "s:s}]}]}",
        "egress", "default_action", "deny", "allow", "wildcard_domain", "*.example.com", "deny",
        "wildcard_domain", "*.example.com", "path_prefix", denied_prefix, "wildcard_domain",
        "*.example.com", "methods", "DELETE", "network_credential_rules", "rule_id", "billing",
        "destination", "exact_host", BOUND_HOST, "path_prefix", "/billing",
        "supported_http_methods", "POST", "credential_header_bindings", "header_name", "x-key",
        "credential_reference_id", SECRET_ID);

    policy_free(gateway.policy);
    gateway.policy = policy_parse(document, &error);
    CHECK(gateway.policy);
    json_decref(document);
}

static void set_secret(const char *value, const char *host)
{
    struct error error;
    json_t *secrets = json_pack("[{s:s, s:s, s:s, s:[s], s:s?, s:[], s:i, s:i}]", "id", SECRET_ID,
                                "name", "demo", "placeholder", PLACEHOLDER, "hosts", host, "value",
                                value, "former_values", "expires_ms", 0, "per_minute", 0);

    CHECK(credentials_configure(gateway.credentials, secrets, &error) == 0);
    json_decref(secrets);
}

void rig_start(struct relay *(*start)(struct flow *), const char *host, bool is_tls)
{
    rig_stop();
    if (!gateway.credentials) {
        gateway.credentials = credentials_new();
        set_secret(SECRET, BOUND_HOST);
    }
    set_policy("/private");
    rig.flow = (struct flow){
        .is_named = true, .port = is_tls ? 443 : 80, .is_tls = is_tls, .guest = &rig.guest};
    text_copy(rig.flow.host, sizeof(rig.flow.host), host);
    if (is_tls) {
        rig.flow.upstream = &rig.upstream;
        rig.flow.upstream_state = UPSTREAM_READY;
    }
    rig.relay = start(&rig.flow);
}

void rig_stop(void)
{
    struct buffer *buffers[] = {&rig.guest.input,     &rig.guest.output, &rig.upstream.input,
                                &rig.upstream.output, &rig.audit,        &rig.taken};

    if (rig.relay)
        rig.relay->destroy(rig.relay);
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        buffer_release(buffers[i]);
    if (rig.has_changed_secret)
        credentials_free(TAKE(gateway.credentials));
    rig = (struct rig){0};
}

void rig_pump(void)
{
    if (rig.state == RIG_RELAYING)
        rig.relay->pump(rig.relay);
}

void rig_connect(void)
{
    CHECK(rig.flow.upstream_state == UPSTREAM_PENDING);
    rig.flow.upstream = &rig.upstream;
    rig.flow.upstream_state = UPSTREAM_READY;
    rig_pump();
}

void rig_refuse(unsigned status)
{
    rig.flow.upstream = NULL;
    rig.flow.upstream_state = UPSTREAM_REFUSED;
    rig.flow.refusal = (struct refusal){status, "default", "refused", "No way.\n"};
    rig_pump();
}

bool rig_reconfigure(const char *path_prefix)
{
    set_policy(path_prefix);
    return rig.relay->reconfigure(rig.relay);
}

bool rig_change_secret(const char *value, const char *host)
{
    rig.has_changed_secret = true;
    set_secret(value, host);
    return rig.relay->reconfigure(rig.relay);
}

void rig_send(struct endpoint *from, struct span bytes)
{
    if (!from->has_ended)
        buffer_append_span(&from->input, bytes);
    rig_pump();
}

void rig_end(struct endpoint *from)
{
    from->has_ended = true;
    rig_pump();
}

const char *rig_take(struct endpoint *endpoint)
{
    bool was_congested = endpoint_is_congested(endpoint);

    buffer_release(&rig.taken);
    rig.taken = endpoint->output;
    endpoint->output = (struct buffer){0};
    if (was_congested)
        rig_pump();
    return buffer_text(&rig.taken);
}

struct span endpoint_input(const struct endpoint *endpoint)
{
    return buffer_span(&endpoint->input);
}

void endpoint_consume(struct endpoint *endpoint, size_t size)
{
    buffer_consume(&endpoint->input, size);
}

bool endpoint_has_ended(const struct endpoint *endpoint)
{
    return endpoint->has_ended;
}

bool endpoint_was_cut(const struct endpoint *endpoint)
{
    return endpoint->was_cut;
}

const char *endpoint_failure(const struct endpoint *endpoint)
{
    return endpoint->failure;
}

void endpoint_write(struct endpoint *endpoint, struct span bytes)
{
    if (!endpoint->is_finished)
        buffer_append_span(&endpoint->output, bytes);
}

bool endpoint_is_congested(const struct endpoint *endpoint)
{
    return endpoint->output.length >= ENDPOINT_OUTPUT_MAX;
}

void endpoint_finish(struct endpoint *endpoint)
{
    endpoint->is_finished = true;
}

void endpoint_finish_abruptly(struct endpoint *endpoint)
{
    endpoint->is_finished = endpoint->is_finished_abruptly = true;
}

bool flow_claim_host(struct flow *flow, struct span host)
{
    char claimed[HOST_SIZE];

    return host_normalize(host, claimed) != HOST_INVALID && text_equal(claimed, flow->host);
}

void flow_dial(struct flow *flow)
{
    if (flow->upstream_state == UPSTREAM_UNASKED)
        flow->upstream_state = UPSTREAM_PENDING;
}

void flow_audit(UNUSED struct flow *flow, struct audit_event event)
{
    static const char *const decisions[] = {"allow", "deny", "inject", "scrub"};
    const char *parts[] = {event.method, event.path, event.rule, event.secret};

    buffer_printf(&rig.audit, "%s", decisions[event.decision]);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (parts[i] && *parts[i])
            buffer_printf(&rig.audit, " %s", parts[i]);
    }
    buffer_printf(&rig.audit, "\n");
}

void flow_set_deadline(UNUSED struct flow *flow, UNUSED uint64_t ms)
{
}

void flow_close(UNUSED struct flow *flow)
{
    rig.state = RIG_CLOSED;
}

void flow_abort(UNUSED struct flow *flow)
{
    rig.state = RIG_ABORTED;
}

void flow_tunnel(UNUSED struct flow *flow)
{
    rig.state = RIG_TUNNELLING;
}
