/*
 * An upload that succeeds must give the same files whole and in pieces. The input is the size of
 * the pieces, the head of a request, then its body.
 */
#include "api/e2b/file_fields.h"
#include "api/e2b/upload_body.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum upload_event take_events(struct upload_body *body, struct buffer *story)
{
    struct span content;
    struct error error;

    for (;;) {
        bool was_in_file = body->is_in_file;
        enum upload_event event = upload_body_next(body, &content, &error);

        if (event == UPLOAD_FAILED || event == UPLOAD_NEEDS_INPUT)
            return event;
        CHECK(was_in_file == (event == UPLOAD_CONTENT || event == UPLOAD_FILE_ENDS));
        if (event == UPLOAD_DONE)
            return event;
        if (event == UPLOAD_CONTENT)
            buffer_append_span(story, content);
        else
            buffer_printf(story, "<%s>", body->form.filename ? body->form.filename : "-");
    }
}

static bool read_upload(const struct http_head *head, struct span bytes, size_t step,
                        struct buffer *story)
{
    __attribute__((cleanup(upload_body_release))) struct upload_body body;
    struct span piece;
    struct error error;

    if (upload_body_init(&body, http_head_field(head, "Content-Type"),
                         http_head_field(head, "Content-Encoding"), &error) < 0)
        return false;
    while (bytes.length > 0 && span_take(&bytes, LESSER(step, bytes.length), &piece)) {
        upload_body_add(&body, piece);
        if (take_events(&body, story) != UPLOAD_NEEDS_INPUT)
            return false;
        CHECK(body.encoded.length == 0 && body.plain.length < MULTIPART_HEAD_MAX);
    }
    upload_body_end(&body);

    enum upload_event last = take_events(&body, story);
    CHECK(last != UPLOAD_NEEDS_INPUT);
    return last == UPLOAD_DONE;
}

/* What is accepted here must also be by the keeper and the agent. */
static void check_fields(const struct http_head *head)
{
    AUTO_BUFFER struct buffer metadata = {0};
    AUTO_BUFFER struct buffer encoded = {0};
    struct message request = {MESSAGE_FILE_WRITE};
    struct error error;

    if (e2b_path_parse(head->target + 1, &request.file.path, &error) < 0 ||
        e2b_metadata_parse(head, &metadata, &error) < 0)
        return;
    request.file.metadata = buffer_span(&metadata);
    message_encode(&request, &encoded);
    CHECK(message_decode(buffer_span(&encoded), &request) && *request.file.path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    __attribute__((cleanup(http_head_release))) struct http_head head = {0};
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer in_pieces = {0};
    struct span input = span_of(data, size);
    struct http_fault fault;
    uint8_t step;

    if (!span_take_u8(&input, &step) || http_head_parse(&head, &input, &fault) != HTTP_PARSE_DONE)
        return 0;
    check_fields(&head);

    bool is_accepted = read_upload(&head, input, SIZE_MAX, &whole);
    CHECK(is_accepted == read_upload(&head, input, step + 1u, &in_pieces));
    CHECK(!is_accepted || span_equal(buffer_span(&whole), buffer_span(&in_pieces)));
    return 0;
}
