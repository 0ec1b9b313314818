#include "gateway/http_response.h"

#include <strings.h>

#include "gateway/gateway.h"
#include "gateway/http_grpc.h"
#include "http/decode.h"

/* Alt-Svc would send the client to QUIC or to another host, and both are refused. */
static const char *const dropped[] = {"alt-svc", "x-airlock-gateway", NULL};

/* These are untrue of a body once it is decoded. */
static const char *const of_codings[] = {"connect-content-encoding",
                                         "content-digest",
                                         "content-encoding",
                                         "content-length",
                                         "content-md5",
                                         "digest",
                                         "grpc-encoding",
                                         "repr-digest",
                                         NULL};

static const struct scrubber *find_scrubber(const struct response *response)
{
    return credentials_scrubber(gateway.credentials, response->request->flow->host);
}

static void note_masking(struct response *response, const char *secret)
{
    if (!secret || response->was_audited)
        return;
    response->was_audited = true;
    request_audit(response->request,
                  (struct audit_event){.decision = AUDIT_SCRUB, .secret = secret});
}

void response_scrub(struct response *response, void *text, size_t length)
{
    const struct scrubber *scrubber = find_scrubber(response);

    if (scrubber)
        note_masking(response, scrub_in_place(scrubber, text, length));
}

static void scrub_fields(struct response *response, struct field_list *list)
{
    const struct scrubber *scrubber = find_scrubber(response);

    for (size_t i = 0; scrubber && i < list->count; i++) {
        const struct http_field *field = &list->items[i];

        note_masking(response, scrub_in_place(scrubber, (char *)field->name, strlen(field->name)));
        note_masking(response,
                     scrub_in_place(scrubber, (char *)field->value, strlen(field->value)));
    }
}

void response_pass_fields(struct response *response, const struct http_field *fields, size_t count,
                          struct field_list *list)
{
    field_list_add_end_to_end(list, fields, count);
    field_list_remove(list, dropped);
    scrub_fields(response, list);
}

/*
 * Counts the codings in the fields of that name, and gives the last. It looks at the head as it
 * came, where no Connection field can have hidden one.
 */
static size_t find_codings(const struct response_head *head, const char *name, struct span *coding)
{
    size_t count = 0;

    for (size_t i = 0; i < head->field_count; i++) {
        struct span list = span_of_text(head->fields[i].value);
        struct span item;

        while (strcasecmp(head->fields[i].name, name) == 0 && http_list_next(&list, &item)) {
            if (!span_equal_in_any_case(item, "identity")) {
                *coding = item;
                count++;
            }
        }
    }
    return count;
}

static bool start_decoding(struct response *response, const struct response_head *head,
                           struct field_list *list)
{
    struct span of_body = span_of_text("");
    struct span of_messages = span_of_text("");
    size_t body_codings = find_codings(head, "Content-Encoding", &of_body);
    size_t message_codings = find_codings(head, "Grpc-Encoding", &of_messages) +
                             find_codings(head, "Connect-Content-Encoding", &of_messages);

    if (body_codings + message_codings > 0)
        field_list_remove(list, of_codings);
    if (!http_response_has_body(response->request->method, head->status))
        return true;
    if (grpc_has_messages(field_list_find(list, "Content-Type")))
        response->grpc = grpc_reader_new(of_messages);
    if (body_codings > 0)
        response->decoder = decoder_new(of_body);
    return body_codings <= (response->decoder ? 1 : 0) &&
           message_codings <= (response->grpc ? 1 : 0);
}

bool response_start(struct response *response, const struct response_head *head,
                    struct field_list *list)
{
    response->scrub.scrubber = find_scrubber(response);
    response->request->is_unscrubbed = !response_is_filtered(response);
    response_pass_fields(response, head->fields, head->field_count, list);
    if (head->status >= 200 && head->status != 204)
        field_list_add_length(list, head->content_length);
    if (!response_is_filtered(response) || start_decoding(response, head, list))
        return true;
    request_fail(response->request, "used an encoding that cannot be checked for secrets");
    return false;
}

void response_release(struct response *response)
{
    scrub_release(&response->scrub);
    decoder_free(response->decoder);
    buffer_release(&response->coded);
    grpc_reader_free(response->grpc);
    *response = (struct response){.request = response->request};
}

bool response_is_filtered(const struct response *response)
{
    return response->scrub.scrubber != NULL;
}

static bool messages_have_more(const struct response *response)
{
    return response->grpc && grpc_reader_has_more(response->grpc);
}

static bool decode(struct response *response, struct span content, struct buffer *output)
{
    buffer_append_span(&response->coded, content);
    struct span input = buffer_span(&response->coded);
    enum decode_result result = decoder_step(response->decoder, &input, output);

    buffer_consume(&response->coded, response->coded.length - input.length);
    response->decoder_has_more = result == DECODE_HAS_MORE;
    return result != DECODE_FAILED;
}

bool response_filter(struct response *response, struct span content, struct buffer *output)
{
    AUTO_BUFFER struct buffer decoded = {0};
    AUTO_BUFFER struct buffer messages = {0};

    if (response->decoder && !messages_have_more(response)) {
        if (!decode(response, content, &decoded))
            return false;
        content = buffer_span(&decoded);
    }
    if (response->grpc) {
        if (!grpc_reader_write(response->grpc, content, &messages))
            return false;
        content = buffer_span(&messages);
    }
    /* As one text even if it has messages: the guest may have chosen the content type. */
    note_masking(response, scrub_write(&response->scrub, content, output));
    if (response->grpc && grpc_reader_is_between_messages(response->grpc))
        scrub_hurry(&response->scrub, output);
    return true;
}

bool response_has_more(const struct response *response)
{
    return response->decoder_has_more || messages_have_more(response);
}

bool response_finish(struct response *response, struct buffer *output)
{
    if ((response->decoder && !decoder_is_complete(response->decoder)) ||
        (response->grpc && !grpc_reader_is_between_messages(response->grpc)))
        return false;
    note_masking(response, scrub_finish(&response->scrub, output));
    return true;
}
