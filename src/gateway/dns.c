#include "gateway/dns.h"

#include "base/memory.h"
#include "gateway/dial.h"
#include "gateway/dns_message.h"
#include "gateway/gateway.h"
#include "gateway/names.h"
#include "gateway/network_order.h"
#include "gateway/udp.h"
#include "proto/policy.h"

/* A connection, whose queries are answered one after the other. */
struct stream {
    struct relay relay;
    struct flow *flow;
    struct lookup *lookup;
};

struct lookup {
    struct dns_query query;
    struct stream *stream; /* or else it came as a datagram, between these two */
    struct sockaddr_in guest;
    struct sockaddr_in server;
    struct dial dial;
};

static size_t lookups_in_flight;

static void reply(const struct lookup *lookup, enum dns_code code)
{
    const struct dns_query *query = &lookup->query;
    bool has_address = code == DNS_NO_ERROR && query->type == DNS_TYPE_A;
    struct in_addr address = has_address ? names_assign(query->name) : (struct in_addr){0};
    AUTO_BUFFER struct buffer message = {0};

    dns_reply_encode(query, code, has_address ? (const uint8_t *)&address : NULL, &message);
    if (!lookup->stream) {
        udp_send_to_guest(&lookup->guest, &lookup->server, buffer_span(&message));
        return;
    }
    uint16_t size = htons((uint16_t)message.length);
    endpoint_write(lookup->stream->flow->guest, span_of(&size, sizeof(size)));
    endpoint_write(lookup->stream->flow->guest, buffer_span(&message));
}

static void audit(const struct lookup *lookup, bool is_allowed, const char *rule,
                  const char *reason)
{
    audit_record(&(struct audit_event){.decision = is_allowed ? AUDIT_ALLOW : AUDIT_DENY,
                                       .protocol = "dns",
                                       .host = lookup->query.name,
                                       .port = DNS_PORT,
                                       .rule = rule,
                                       .reason = reason});
}

static void lookup_free(struct lookup *lookup)
{
    if (lookup->stream)
        lookup->stream->lookup = NULL;
    dial_cancel(&lookup->dial);
    lookups_in_flight--;
    free(lookup);
}

static void on_resolved(struct dial *dial, const struct dial_answer *answer)
{
    static const enum dns_code codes[DIAL_OUTCOME_END] = {
        [DIAL_NO_SUCH_NAME] = DNS_NO_SUCH_NAME,
        [DIAL_FAILED] = DNS_SERVER_FAILURE,
        [DIAL_BUSY] = DNS_SERVER_FAILURE,
    };
    struct lookup *lookup = CONTAINER_OF(dial, struct lookup, dial);
    struct verdict verdict = policy_judge_name(gateway.policy, lookup->query.name);
    bool is_refused = answer->outcome == DIAL_DENIED || answer->outcome == DIAL_BLOCKED_ADDRESS;

    audit(lookup, !is_refused, is_refused ? "" : verdict.rule, answer->reason);
    reply(lookup, codes[answer->outcome]);
    if (lookup->stream)
        endpoint_wake(lookup->stream->flow->guest);
    lookup_free(lookup);
}

static void answer(struct lookup *draft, struct span message)
{
    const struct dns_query *query = &draft->query;

    if (!dns_query_parse(message, &draft->query))
        return;
    if (query->fault != DNS_NO_ERROR) {
        reply(draft, query->fault);
        return;
    }

    struct verdict verdict = {.reason = "it is not a host name"};
    if (query->is_host)
        verdict = policy_judge_name(gateway.policy, query->name);
    if (!verdict.is_allowed || query->type != DNS_TYPE_A) {
        /* Resolvers ask for AAAA beside A, and one event for the two is enough. */
        if (!verdict.is_allowed && query->type != DNS_TYPE_AAAA)
            audit(draft, false, verdict.rule, verdict.reason);
        reply(draft, query->is_host ? DNS_NO_ERROR : DNS_NO_SUCH_NAME);
    } else if (lookups_in_flight >= GATEWAY_QUERIES_MAX) {
        audit(draft, false, "", "the sandbox has too many queries in flight");
        reply(draft, DNS_SERVER_FAILURE);
    } else {
        struct lookup *lookup = NEW(struct lookup);

        *lookup = *draft;
        lookups_in_flight++;
        if (lookup->stream)
            lookup->stream->lookup = lookup;
        dial_resolve(&lookup->dial, lookup->query.name, on_resolved);
    }
}

void dns_answer_datagram(const struct sockaddr_in *guest, const struct sockaddr_in *server,
                         struct span message)
{
    answer(&(struct lookup){.guest = *guest, .server = *server}, message);
}

static void stream_pump(struct relay *relay)
{
    struct stream *stream = CONTAINER_OF(relay, struct stream, relay);
    struct endpoint *guest = stream->flow->guest;

    while (!stream->lookup && !endpoint_is_congested(guest)) {
        struct span input = endpoint_input(guest);
        struct span message;

        if (!span_take_vector(&input, 2, &message)) {
            if (endpoint_has_ended(guest))
                flow_close(stream->flow);
            return;
        }
        flow_set_deadline(stream->flow, GATEWAY_GUEST_DEADLINE_MS);
        answer(&(struct lookup){.stream = stream}, message);
        endpoint_consume(guest, 2 + message.length);
    }
}

static bool stream_reconfigure(UNUSED struct relay *relay)
{
    return true;
}

static void stream_destroy(struct relay *relay)
{
    struct stream *stream = CONTAINER_OF(relay, struct stream, relay);

    if (stream->lookup)
        lookup_free(stream->lookup);
    free(stream);
}

struct relay *dns_relay_start(struct flow *flow)
{
    struct stream *stream = NEW(struct stream);

    stream->relay = (struct relay){stream_pump, stream_reconfigure, stream_destroy};
    stream->flow = flow;
    return &stream->relay;
}
