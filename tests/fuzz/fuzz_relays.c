/*
 * Both relays, between a guest and an upstream that say anything. The first byte chooses the relay
 * and the flow. Each step after it is a letter, bytes and STEP_END. The secret must not reach the
 * guest, and what HTTP/1.1 sends upstream must be requests that the policy allows.
 */
#include "../unit/relay_rig.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "http/body.h"
#include "proto/policy.h"

#define STEP_END 0xff

enum {
    USES_HTTP2 = 1,
    USES_TLS = 2,
    IS_BOUND = 4
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool holds(const struct buffer *buffer, const char *text)
{
    return memmem(buffer_span(buffer).data, buffer->length, text, strlen(text)) != NULL;
}

static void check_head(const struct http_head *head)
{
    struct policy_request request = {rig.flow.host, rig.flow.port, span_of_text(head->method),
                                     span_of_text(head->target)};
    const char *port = text_after(http_head_field(head, "Host"), rig.flow.host);

    CHECK(port && (!*port || text_equal(port, rig.flow.is_tls ? ":443" : ":80")));
    CHECK(policy_judge_request(gateway.policy, &request).is_allowed);
}

static void check_requests(struct span sent)
{
    enum http_parse result = HTTP_PARSE_DONE;
    struct http_head head = {0};
    struct http_fault fault;
    struct http_body body;
    struct span content;

    while (result == HTTP_PARSE_DONE &&
           (result = http_head_parse(&head, &sent, &fault)) == HTTP_PARSE_DONE) {
        check_head(&head);
        /* Frames may follow. */
        if (http_head_field(&head, "Upgrade"))
            break;
        http_body_start(&body, &head);
        do
            result = http_body_decode(&body, &sent, &content, &fault);
        while (result == HTTP_PARSE_MORE && content.length > 0);
        http_head_release(&head);
    }
    /* Writing it anew may take a head past a limit of size. */
    CHECK(result != HTTP_PARSE_FAILED || fault.status == 431 || fault.status == 414);
    http_head_release(&head);
}

static void run_step(uint8_t letter, struct span bytes, struct buffer *said, struct buffer *heard)
{
    switch (letter) {
    case 'g':
        buffer_append_span(said, bytes);
        rig_send(&rig.guest, bytes);
        break;
    case 'u':
        rig_send(&rig.upstream, bytes);
        break;
    case 'G':
    case 'U':
        rig_end(letter == 'G' ? &rig.guest : &rig.upstream);
        break;
    case 'd':
        if (rig.flow.upstream_state == UPSTREAM_PENDING)
            bytes.length > 0 ? rig_refuse(502) : rig_connect();
        break;
    case 'r':
        if (!rig_reconfigure("/private"))
            rig.state = RIG_ABORTED;
        break;
    case 'c': /* congestion */
        memset(buffer_reserve(&rig.guest.output, ENDPOINT_OUTPUT_MAX), 0, ENDPOINT_OUTPUT_MAX);
        buffer_commit(&rig.guest.output, ENDPOINT_OUTPUT_MAX);
        break;
    default:
        rig_take(&rig.guest);
        buffer_append_span(heard, buffer_span(&rig.taken));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer said = {0};
    AUTO_BUFFER struct buffer heard = {0};
    struct span script = span_of(data, size);
    struct span step;
    uint8_t choice;
    uint8_t letter;

    if (!span_take_u8(&script, &choice))
        return 0;
    rig_start(choice & USES_HTTP2 ? h2_relay_start : h1_relay_start,
              choice & IS_BOUND ? BOUND_HOST : PLAIN_HOST, choice & USES_TLS);
    while (heard.length + rig.guest.output.length < MIB(1) &&
           span_take_until(&script, STEP_END, &step) && span_take_u8(&step, &letter))
        run_step(letter, step, &said, &heard);
    buffer_append_span(&heard, buffer_span(&rig.guest.output));

    /* A refusal may quote the guest. */
    if ((choice & IS_BOUND) && !holds(&said, SECRET))
        CHECK(!holds(&heard, SECRET));
    if (!(choice & USES_HTTP2))
        check_requests(buffer_span(&rig.upstream.output));
    rig_stop();
    return 0;
}
