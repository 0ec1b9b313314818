#include "proto/egress.h"

#define FIELD(member) WIRE_FIELD(struct egress_message, member)

static const struct wire_layout layouts[] = {
    [EGRESS_GREETING] = {true, {FIELD(greeting.version)}},
    [EGRESS_CONFIGURED] = {true, {FIELD(serial), FIELD(configured.problem)}},
    [EGRESS_AUDIT] = {true,
                      {FIELD(audit.time_ms), FIELD(audit.decision), FIELD(audit.protocol),
                       FIELD(audit.host), FIELD(audit.port), FIELD(audit.method), FIELD(audit.path),
                       FIELD(audit.rule), FIELD(audit.secret), FIELD(audit.reason),
                       FIELD(audit.count)}},
    [EGRESS_COUNTERS] = {true,
                         {FIELD(counters.tcp_active), FIELD(counters.tcp_total),
                          FIELD(counters.tcp_denied), FIELD(counters.udp_active),
                          FIELD(counters.bytes_forwarded)}},
    [EGRESS_CONFIGURE] = {true, {FIELD(serial)}},
    [EGRESS_FINISH] = {.defined = true},
    [EGRESS_RESOLVE] = {true, {FIELD(serial), FIELD(dial.host)}},
    [EGRESS_DIAL] = {true, {FIELD(serial), FIELD(dial.host), FIELD(dial.port), FIELD(dial.is_udp)}},
    [EGRESS_ANSWER] = {true,
                       {FIELD(serial), FIELD(answer.outcome), FIELD(answer.address),
                        FIELD(answer.reason)}},
};

void egress_encode(const struct egress_message *message, struct buffer *to)
{
    buffer_append_u8(to, (uint8_t)message->type);
    wire_encode(&layouts[message->type], message, to);
}

static bool is_audit_event(const struct egress_message *message)
{
    const char *texts[] = {message->audit.protocol, message->audit.host, message->audit.method,
                           message->audit.path,     message->audit.rule, message->audit.secret,
                           message->audit.reason};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (strlen(texts[i]) > AUDIT_TEXT_MAX)
            return false;
    }
    return message->audit.decision < AUDIT_DECISION_END && message->audit.port <= UINT16_MAX;
}

static bool is_in_range(const struct egress_message *message)
{
    switch (message->type) {
    case EGRESS_AUDIT:
        return is_audit_event(message);
    case EGRESS_DIAL:
        return message->dial.port >= 1 && message->dial.port <= UINT16_MAX;
    case EGRESS_ANSWER:
        return message->answer.outcome < DIAL_OUTCOME_END;
    default:
        return true;
    }
}

bool egress_decode(struct span from, struct egress_message *message)
{
    uint8_t type;

    if (from.length > EGRESS_MESSAGE_MAX || !span_take_u8(&from, &type) ||
        type >= ARRAY_SIZE(layouts))
        return false;
    memset(message, 0, sizeof(*message));
    message->type = type;
    return wire_decode(&layouts[type], from, message) && is_in_range(message);
}
