#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "gateway/connection.h"
#include "gateway/control.h"

static const char *shown_host(struct flow *flow)
{
    return flow->host[0] ? flow->host : inet_ntoa(connection_of(flow)->destination);
}

static void refuse(struct flow *flow, unsigned status, const char *rule, const char *reason,
                   const char *advice)
{
    struct connection *connection = connection_of(flow);
    bool is_forbidden = status == STATUS_FORBIDDEN;

    if (flow->upstream_state == UPSTREAM_REFUSED &&
        (!is_forbidden || flow->refusal.status == STATUS_FORBIDDEN))
        return;
    dial_cancel(&connection->dial);
    endpoint_close(TAKE(connection->upstream));
    flow->upstream = NULL;
    flow->upstream_state = UPSTREAM_REFUSED;
    connection->is_audited = false;

    free(connection->refusal_reason);
    free(connection->refusal_text);
    text_copy(connection->rule, sizeof(connection->rule), rule);
    connection->refusal_reason = xstrdup(reason);
    connection->refusal_text =
        xprintf("Airlock %s %s, port %u: %s.\n%s",
                is_forbidden ? "does not let this sandbox reach" : "could not connect to",
                shown_host(flow), flow->port, reason, advice);
    flow->refusal = (struct refusal){status, connection->rule, connection->refusal_reason,
                                     connection->refusal_text};
    if (status != STATUS_BAD_GATEWAY)
        control_counters()->tcp_denied++;
}

void flow_refuse(struct flow *flow, unsigned status, const char *format, ...)
{
    char reason[AUDIT_TEXT_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    refuse(flow, status, "", reason, "");
}

void flow_forbid(struct flow *flow, const struct verdict *verdict)
{
    AUTO_FREE char *advice = NULL;

    if (text_equal(verdict->rule, CEILING_RULE))
        advice = xstrdup(CEILING_ADVICE);
    else if (text_after(verdict->rule, "deny"))
        advice = xprintf("To allow it, remove egress.%s from the sandbox's network policy.\n",
                         verdict->rule);
    else if (verdict->rule[0])
        advice = xprintf("To allow it, create the sandbox with `--allow %s`, or add a rule to "
                         "egress.allow in its network policy.\n",
                         shown_host(flow));
    refuse(flow, STATUS_FORBIDDEN, verdict->rule, verdict->reason, advice ? advice : "");
}

/* Returns whether the flow is still admitted. */
static bool judge_again(struct flow *flow)
{
    struct verdict verdict = opening_judge(connection_of(flow));

    if (!verdict.is_allowed)
        flow_forbid(flow, &verdict);
    return verdict.is_allowed;
}

static void on_dialled(struct dial *dial, const struct dial_answer *answer)
{
    struct connection *connection = CONTAINER_OF(dial, struct connection, dial);
    struct flow *flow = &connection->flow;
    AUTO_CLOSE int fd = answer->fd;

    text_copy(connection->dialled, sizeof(connection->dialled), answer->address);
    switch (answer->outcome) {
    case DIAL_DONE:
        /* The dialer may have judged the address by the policy before ours. */
        if (!judge_again(flow))
            break;
        connection->upstream = endpoint_open(fd_take(&fd), connection_advance, connection);
        endpoint_meter(connection->upstream);
        flow->upstream = connection->upstream;
        flow->upstream_state = UPSTREAM_READY;
        break;
    case DIAL_DENIED:
        if (judge_again(flow))
            flow_refuse(flow, STATUS_FORBIDDEN, "%s", answer->reason);
        break;
    case DIAL_BLOCKED_ADDRESS:
        refuse(flow, STATUS_FORBIDDEN, "", answer->reason,
               "No policy allows such an address unless the operator opens it with "
               "`airlock serve --allow-private CIDR`.\n");
        break;
    default:
        flow_refuse(flow, answer->outcome == DIAL_BUSY ? STATUS_UNAVAILABLE : STATUS_BAD_GATEWAY,
                    "%s", answer->reason);
    }
    endpoint_wake(flow->guest);
}

void flow_dial(struct flow *flow)
{
    struct connection *connection = connection_of(flow);

    if (flow->upstream_state != UPSTREAM_UNASKED || connection->stage >= STAGE_CLOSING ||
        !judge_again(flow))
        return;
    flow->upstream_state = UPSTREAM_PENDING;
    dial_connect(&connection->dial, flow->host, flow->port, false, on_dialled);
}

bool flow_claim_host(struct flow *flow, struct span host)
{
    char claimed[HOST_SIZE];
    enum host_kind kind = host_normalize(host, claimed);

    /* Whatever it asks for, the refusal is the better answer. */
    if (flow->upstream_state == UPSTREAM_REFUSED)
        return true;
    if (flow->host[0])
        return kind != HOST_INVALID && text_equal(claimed, flow->host);
    if (kind != HOST_NAME)
        return false;
    text_copy(flow->host, sizeof(flow->host), claimed);
    judge_again(flow);
    return true;
}

static const char *protocol_name(const struct connection *connection)
{
    bool is_relayed = connection->relay && !connection->is_dns;

    if (connection->speech == SPEECH_TLS)
        return is_relayed ? "https" : "tls";
    return connection->speech == SPEECH_HTTP1 || connection->speech == SPEECH_HTTP2 ? "http"
                                                                                    : "tcp";
}

void flow_audit(struct flow *flow, struct audit_event event)
{
    struct connection *connection = connection_of(flow);

    if (!event.protocol)
        event.protocol = protocol_name(connection);
    if (!event.host || !event.host[0])
        event.host = shown_host(flow);
    if (!event.port)
        event.port = flow->port;
    connection->is_audited = true;
    audit_record(&event);
}

void flow_audit_outcome(struct flow *flow)
{
    const struct connection *connection = connection_of(flow);
    bool is_refused = flow->upstream_state == UPSTREAM_REFUSED;

    if (!connection->is_audited && (is_refused || connection->upstream))
        flow_audit(flow, (struct audit_event){.decision = is_refused ? AUDIT_DENY : AUDIT_ALLOW,
                                              .rule = connection->rule,
                                              .reason = flow->refusal.reason});
}
