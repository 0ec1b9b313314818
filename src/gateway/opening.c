/*
 * From a guest's first bytes to a relay, a tunnel or a refusal.
 *
 * Where any protocol may pass, the server may be the one to speak first. Such a flow is dialled at
 * once, and bytes pass while we go on listening. If the guest then turns out to speak something
 * that must be inspected, the flow ends before the bytes that would complete it have passed. No
 * timer admits anything, so a guest gains nothing by waiting.
 */
#include "base/text.h"
#include "gateway/connection.h"
#include "gateway/credentials.h"
#include "gateway/destination.h"
#include "gateway/dns.h"

/* How long we hope for TLS or HTTP to explain a refusal in, where they are unlikely. */
#define DOUBT_DEADLINE_MS 3000

static size_t handshakes;

static bool is_http(enum speech speech)
{
    return speech == SPEECH_HTTP1 || speech == SPEECH_HTTP2;
}

static bool is_refused(const struct connection *connection)
{
    return connection->flow.upstream_state == UPSTREAM_REFUSED;
}

static struct verdict judge_speech(const struct connection *connection)
{
    const struct flow *flow = &connection->flow;
    bool is_tls = connection->speech == SPEECH_TLS;
    struct verdict verdict =
        policy_judge_flow(gateway.policy, flow->host, flow->port, is_tls ? FLOW_TLS : FLOW_HTTP);

    /* A default of allow admits every name that could be hidden. */
    if (is_tls && flow->is_named && connection->hello.has_encrypted_hello && verdict.is_allowed &&
        !verdict.must_inspect && !text_equal(verdict.rule, "default"))
        return (struct verdict){.reason = "an encrypted ClientHello could hide another name"};
    return verdict;
}

static struct verdict judge_other(const struct connection *connection)
{
    const struct flow *flow = &connection->flow;

    if (!flow->host[0])
        return destination_judge("", "", flow->port, false);
    if (flow->is_tls && credentials_scrubber(gateway.credentials, flow->host))
        return (struct verdict){.reason = "a secret is bound to it, and only HTTP can be scrubbed"};
    return policy_judge_flow(gateway.policy, flow->host, flow->port, FLOW_OTHER);
}

struct verdict opening_judge(const struct connection *connection)
{
    const struct flow *flow = &connection->flow;
    struct verdict verdict = destination_judge(flow->host, connection->dialled, flow->port, false);

    if (verdict.is_allowed && (connection->speech == SPEECH_TLS || is_http(connection->speech))) {
        verdict = judge_speech(connection);
        if (verdict.is_allowed && verdict.must_inspect != connection->is_inspected)
            return (struct verdict){.reason = "the policy has changed whether it is inspected"};
    }
    return verdict.is_allowed && connection->carries_other ? judge_other(connection) : verdict;
}

static void admit(struct connection *connection, struct verdict verdict)
{
    if (!verdict.is_allowed)
        flow_forbid(&connection->flow, &verdict);
    else if (!is_refused(connection))
        text_copy(connection->rule, sizeof(connection->rule), verdict.rule);
}

void opening_release(struct connection *connection)
{
    handshakes -= connection->counts_as_handshake;
    connection->counts_as_handshake = false;
}

/* Past the limit, the flow is aborted. */
static bool reserve_handshake(struct connection *connection)
{
    if (connection->counts_as_handshake)
        return true;
    if (handshakes >= GATEWAY_HANDSHAKES_MAX) {
        flow_refuse(&connection->flow, STATUS_UNAVAILABLE,
                    "the sandbox has too many TLS handshakes under way");
        flow_abort(&connection->flow);
        return false;
    }
    handshakes++;
    connection->counts_as_handshake = true;
    return true;
}

static void enter(struct connection *connection, enum stage stage, uint64_t deadline_ms)
{
    connection->stage = stage;
    flow_set_deadline(&connection->flow, deadline_ms);
}

static void start_relay(struct connection *connection, enum speech speech)
{
    struct flow *flow = &connection->flow;

    connection->carries_other = false;
    enter(connection, STAGE_RELAYING, GATEWAY_GUEST_DEADLINE_MS);
    connection->relay = speech == SPEECH_HTTP2 ? h2_relay_start(flow) : h1_relay_start(flow);
}

static void start_guest_handshake(struct connection *connection, enum tls_protocol protocol)
{
    struct flow *flow = &connection->flow;
    const char *name = connection->hello.server_name;

    if (!reserve_handshake(connection))
        return;
    SSL *tls = tls_for_guest(name[0] ? name : flow->host, protocol);
    if (!tls) {
        flow_refuse(flow, STATUS_BAD_GATEWAY, "the gateway cannot make a certificate");
        flow_abort(flow);
        return;
    }
    endpoint_start_tls(flow->guest, tls);
    enter(connection, STAGE_GUEST_HANDSHAKE, GATEWAY_GUEST_DEADLINE_MS);
}

/* Tells the guest of its refusal as well as its protocol allows. */
static void explain(struct connection *connection)
{
    static const uint8_t access_denied_alert[] = {21, 3, 3, 0, 2, 2, 49};
    struct flow *flow = &connection->flow;
    const struct hello *hello = &connection->hello;

    if (connection->has_passed_bytes || connection->carries_other) {
        flow_abort(flow);
    } else if (is_http(connection->speech)) {
        start_relay(connection, connection->speech);
    } else if (flow->host[0] && policy_intercepts(gateway.policy, flow->host, flow->port)) {
        start_guest_handshake(connection, hello->offers_http1   ? TLS_PROTOCOL_HTTP1
                                          : hello->offers_http2 ? TLS_PROTOCOL_HTTP2
                                                                : TLS_PROTOCOL_NONE);
    } else {
        flow_audit_outcome(flow);
        endpoint_write(flow->guest, span_of(access_denied_alert, sizeof(access_denied_alert)));
        flow_close(flow);
    }
}

static void check_server_name(struct connection *connection)
{
    struct flow *flow = &connection->flow;
    const char *name = connection->hello.server_name;
    char expected[FLOW_HOST_SIZE];
    struct address address;

    if (!name[0] || address_parse(name, &address)) {
        flow_refuse(flow, STATUS_FORBIDDEN, "the TLS handshake names no server");
        return;
    }
    text_copy(expected, sizeof(expected), flow->host);
    text_copy(flow->host, sizeof(flow->host), name);
    if (expected[0] && !text_equal(expected, name))
        flow_refuse(flow, STATUS_FORBIDDEN, "the connection was made to the address of %s",
                    expected);
}

/* The guest has opened with TLS or HTTP. */
static void decide(struct connection *connection, enum speech speech)
{
    struct flow *flow = &connection->flow;

    connection->speech = speech;
    connection->carries_other = false;
    connection->is_inspected = true;
    if (speech == SPEECH_TLS && flow->is_named)
        check_server_name(connection);
    /* Otherwise the first request names the host. */
    if (flow->host[0]) {
        struct verdict verdict = judge_speech(connection);

        connection->is_inspected = verdict.must_inspect;
        admit(connection, verdict);
    }

    bool needs_whole_stream = connection->is_inspected || (flow->is_named && speech == SPEECH_TLS);
    if (connection->has_passed_bytes && needs_whole_stream)
        flow_refuse(flow, STATUS_FORBIDDEN, "TLS or HTTP began after other bytes had passed");

    if (is_refused(connection))
        explain(connection);
    else if (connection->is_inspected && is_http(speech))
        start_relay(connection, speech);
    else if (!connection->is_inspected || reserve_handshake(connection))
        enter(connection, STAGE_DIALLING, 0);
}

static void decide_other(struct connection *connection)
{
    if (!connection->flow.is_tls)
        connection->speech = SPEECH_OTHER;
    connection->carries_other = true;
    admit(connection, judge_other(connection));
    enter(connection, STAGE_DIALLING, 0);
}

/* The guest has opened with HTTP inside terminated TLS. */
static void decide_inner(struct connection *connection, enum speech speech)
{
    struct flow *flow = &connection->flow;
    enum tls_protocol agreed = tls_agreed_protocol(endpoint_tls(flow->guest));

    if (connection->has_passed_bytes) {
        flow_refuse(flow, STATUS_FORBIDDEN, "HTTP began after other bytes had passed");
        flow_abort(flow);
    } else if (agreed == TLS_PROTOCOL_NONE) {
        start_relay(connection, speech);
    } else {
        start_relay(connection, agreed == TLS_PROTOCOL_HTTP2 ? SPEECH_HTTP2 : SPEECH_HTTP1);
    }
}

/* While the guest's protocol is undecided, and any would be admitted. */
static void pass_early_bytes(struct connection *connection, enum speech speech)
{
    struct flow *flow = &connection->flow;
    struct span said = endpoint_input(flow->guest);
    struct span heard = endpoint_input(flow->upstream);

    if (speech == SPEECH_PROBABLY_OTHER && said.length > connection->passed) {
        endpoint_write(flow->upstream,
                       span_of(said.data + connection->passed, said.length - connection->passed));
        connection->passed = said.length;
        connection->has_passed_bytes = true;
    }
    /* A server of HTTP/2 may speak first too, but its client does not wait for that. */
    if (heard.length > 0 && !endpoint_is_congested(flow->guest) &&
        (connection->has_passed_bytes || !is_http2_greeting(heard))) {
        endpoint_write(flow->guest, heard);
        endpoint_consume(flow->upstream, heard.length);
        connection->has_passed_bytes = true;
    }
    if (connection->has_passed_bytes) {
        flow_audit_outcome(flow);
        flow_set_deadline(flow, 0);
    }
}

static void await_first_bytes(struct connection *connection, enum speech speech)
{
    struct flow *flow = &connection->flow;
    bool expects_http =
        flow->is_tls && tls_agreed_protocol(endpoint_tls(flow->guest)) != TLS_PROTOCOL_NONE;

    if (!is_refused(connection) && !expects_http && !connection->carries_other) {
        struct verdict verdict = judge_other(connection);

        connection->carries_other = verdict.is_allowed;
        if (verdict.is_allowed) {
            admit(connection, verdict);
            flow_dial(flow);
            flow_set_deadline(flow, 0);
        }
    }
    if (connection->carries_other && flow->upstream)
        pass_early_bytes(connection, speech);

    if (flow->upstream && endpoint_has_ended(flow->upstream) &&
        (!connection->carries_other || endpoint_input(flow->upstream).length == 0)) {
        if (endpoint_was_cut(flow->upstream))
            flow_abort(flow);
        else
            flow_close(flow);
    } else if ((is_refused(connection) || !connection->carries_other) && !connection->is_in_doubt) {
        /* A client of the web may take long to start, but any other is waiting for a greeting. */
        bool is_web = expects_http || flow->port == HTTP_PORT || flow->port == HTTPS_PORT;

        connection->is_in_doubt =
            speech == SPEECH_PROBABLY_OTHER || (!is_web && is_refused(connection));
        if (connection->is_in_doubt)
            flow_set_deadline(flow, DOUBT_DEADLINE_MS);
        else if (!uv_is_active((uv_handle_t *)&connection->deadline))
            flow_set_deadline(flow, GATEWAY_GUEST_DEADLINE_MS);
    }
}

static void read_hello(struct connection *connection)
{
    struct flow *flow = &connection->flow;

    switch (hello_parse(endpoint_input(flow->guest), &connection->hello)) {
    case HELLO_MORE:
        if (endpoint_has_ended(flow->guest))
            flow_abort(flow);
        else if (!uv_is_active((uv_handle_t *)&connection->deadline))
            flow_set_deadline(flow, GATEWAY_GUEST_DEADLINE_MS);
        break;
    case HELLO_DONE:
        decide(connection, SPEECH_TLS);
        break;
    case HELLO_MALFORMED:
        /* Only a flow that is judged by its address alone does not depend on the hello. */
        connection->speech = SPEECH_TLS;
        connection->hello = (struct hello){0};
        if (flow->is_named || judge_speech(connection).must_inspect) {
            flow_refuse(flow, STATUS_FORBIDDEN, "the TLS ClientHello is malformed");
            flow_abort(flow);
        } else {
            decide(connection, SPEECH_TLS);
        }
    }
}

static void listen_to_guest(struct connection *connection)
{
    struct flow *flow = &connection->flow;
    struct span said = endpoint_input(flow->guest);
    enum speech speech = classify(said);
    bool has_ended = endpoint_has_ended(flow->guest);

    if (is_http(speech))
        (flow->is_tls ? decide_inner : decide)(connection, speech);
    else if (speech == SPEECH_TLS && !flow->is_tls)
        read_hello(connection);
    else if (speech == SPEECH_TLS || speech == SPEECH_OTHER ||
             (has_ended && speech == SPEECH_PROBABLY_OTHER) ||
             (has_ended && said.length == 0 && judge_other(connection).is_allowed))
        decide_other(connection);
    else if (has_ended)
        flow_close(flow);
    else
        await_first_bytes(connection, speech);
}

static void await_upstream(struct connection *connection)
{
    struct flow *flow = &connection->flow;
    const struct hello *hello = &connection->hello;

    flow_dial(flow);
    if (flow->upstream_state == UPSTREAM_PENDING)
        return;
    if (is_refused(connection)) {
        explain(connection);
    } else if (connection->is_inspected && !flow->is_tls) {
        unsigned offer = (hello->offers_http1 ? TLS_PROTOCOL_HTTP1 : 0) |
                         (hello->offers_http2 ? TLS_PROTOCOL_HTTP2 : 0);

        endpoint_start_tls(flow->upstream, tls_for_upstream(flow->host, offer));
        flow->upstream = NULL;
        flow->upstream_state = UPSTREAM_PENDING;
        enter(connection, STAGE_UPSTREAM_HANDSHAKE, GATEWAY_PEER_DEADLINE_MS);
    } else {
        endpoint_consume(flow->guest, connection->passed);
        flow_audit_outcome(flow);
        enter(connection, STAGE_TUNNELLING, 0);
    }
}

static void await_upstream_handshake(struct connection *connection)
{
    struct flow *flow = &connection->flow;
    struct endpoint *upstream = connection->upstream;

    if (endpoint_is_shaking_hands(upstream))
        return;
    if (endpoint_failure(upstream)) {
        flow_refuse(flow, STATUS_BAD_GATEWAY, "its TLS handshake failed: %s",
                    endpoint_failure(upstream));
        explain(connection);
        return;
    }
    flow->upstream = upstream;
    flow->upstream_state = UPSTREAM_READY;
    start_guest_handshake(connection, tls_agreed_protocol(endpoint_tls(upstream)));
}

static void await_guest_handshake(struct connection *connection)
{
    if (endpoint_is_shaking_hands(connection->flow.guest))
        return;
    opening_release(connection);
    connection->flow.is_tls = true;
    connection->is_in_doubt = false;
    enter(connection, STAGE_LISTENING, GATEWAY_GUEST_DEADLINE_MS);
}

void opening_advance(struct connection *connection)
{
    static void (*const steps[STAGE_RELAYING])(struct connection *) = {
        [STAGE_LISTENING] = listen_to_guest,
        [STAGE_DIALLING] = await_upstream,
        [STAGE_UPSTREAM_HANDSHAKE] = await_upstream_handshake,
        [STAGE_GUEST_HANDSHAKE] = await_guest_handshake,
    };
    struct flow *flow = &connection->flow;
    const char *failure = endpoint_failure(flow->guest);

    if (!failure) {
        steps[connection->stage](connection);
        return;
    }
    /* Most likely the client does not trust our root, which its user will want to know. */
    if (connection->stage == STAGE_GUEST_HANDSHAKE)
        flow_refuse(flow, STATUS_BAD_GATEWAY, "the guest's TLS handshake failed: %s", failure);
    flow_abort(flow);
}

void opening_expire(struct connection *connection)
{
    struct flow *flow = &connection->flow;

    if (connection->stage == STAGE_UPSTREAM_HANDSHAKE) {
        flow_refuse(flow, STATUS_BAD_GATEWAY, "its TLS handshake timed out");
        explain(connection);
        return;
    }
    if (connection->stage == STAGE_LISTENING && (!flow->is_tls || connection->is_in_doubt))
        admit(connection, judge_other(connection));
    flow_abort(flow);
}

void opening_start(struct connection *connection)
{
    struct flow *flow = &connection->flow;

    flow_set_deadline(flow, GATEWAY_GUEST_DEADLINE_MS);
    if (connection->is_dns) {
        connection->stage = STAGE_RELAYING;
        connection->relay = dns_relay_start(flow);
        return;
    }
    /* Without a policy not even an unknown name can be admitted. */
    if (flow->host[0] || !gateway.policy)
        admit(connection, opening_judge(connection));
    if (!gateway.policy)
        flow_abort(flow);
}
