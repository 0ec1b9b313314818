#include "gateway/audit.h"

#include "base/clock.h"
#include "base/text.h"
#include "gateway/control.h"

static struct {
    struct buffer messages; /* each after its decision and its size */
    size_t held[AUDIT_DECISION_END];
    uint32_t dropped;
    uint64_t sent;
} queue;

static void enqueue(struct egress_message *message)
{
    AUTO_BUFFER struct buffer bytes = {0};

    message->type = EGRESS_AUDIT;
    message->audit.time_ms = clock_wall_ms();
    egress_encode(message, &bytes);
    queue.held[message->audit.decision] += bytes.length;
    buffer_append_u8(&queue.messages, (uint8_t)message->audit.decision);
    buffer_append_u32(&queue.messages, (uint32_t)bytes.length);
    buffer_append_span(&queue.messages, buffer_span(&bytes));
}

static void report_drops(void)
{
    struct egress_message message = {
        .audit = {0, AUDIT_DROPPED, "", "", 0, "", "", "", "", "the audit queue was full",
                  queue.dropped},
    };

    if (queue.dropped > 0)
        enqueue(&message);
    queue.dropped = 0;
}

static const char *tidy(char to[AUDIT_TEXT_MAX + 1], const char *text)
{
    text_copy(to, AUDIT_TEXT_MAX + 1, text ? text : "");
    text_make_printable(to);
    return to;
}

void audit_record(const struct audit_event *event)
{
    char texts[7][AUDIT_TEXT_MAX + 1];

    if (queue.held[event->decision] >= AUDIT_QUEUE_MAX) {
        queue.dropped += queue.dropped < UINT32_MAX;
        return;
    }

    struct egress_message message = {
        .audit = {.decision = event->decision,
                  .path = tidy(texts[0], event->path),
                  .protocol = tidy(texts[1], event->protocol),
                  .host = tidy(texts[2], event->host),
                  .port = event->port,
                  .method = tidy(texts[3], event->method),
                  .rule = tidy(texts[4], event->rule),
                  .secret = tidy(texts[5], event->secret),
                  .reason = tidy(texts[6], event->reason),
                  .count = 1},
    };
    texts[0][strcspn(texts[0], "?")] = '\0';
    enqueue(&message);
    control_note_audit();
}

bool audit_peek(struct span *message)
{
    if (queue.messages.length == 0)
        report_drops();

    struct span rest = buffer_span(&queue.messages);
    uint8_t decision;
    uint32_t size;
    return span_take_u8(&rest, &decision) && span_take_u32(&rest, &size) &&
           span_take(&rest, size, message);
}

void audit_pop(void)
{
    struct span message;

    CHECK(audit_peek(&message));
    queue.held[buffer_span(&queue.messages).data[0]] -= message.length;
    buffer_consume(&queue.messages, sizeof(uint8_t) + sizeof(uint32_t) + message.length);
    if (queue.messages.length == 0)
        buffer_release(&queue.messages);
    /* A flood that never lets the queue empty is still reported, once in every burst. */
    if (++queue.sent % CONTROL_AUDIT_BURST == 0)
        report_drops();
}
