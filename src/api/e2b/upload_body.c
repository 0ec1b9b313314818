#include "api/e2b/upload_body.h"

#include <strings.h>

#include "base/text.h"
#include "http/head.h"

#define FILE_PART "file"

int upload_body_init(struct upload_body *body, const char *type, const char *encoding,
                     struct error *error)
{
    *body = (struct upload_body){0};
    if (encoding && strcasecmp(encoding, "identity") != 0) {
        if (strcasecmp(encoding, "gzip") != 0)
            return FAIL(error, ERROR_INVALID, "the only Content-Encoding of an upload is gzip");
        body->decoder = decoder_new(span_of_text(encoding));
    }
    body->is_form = type && http_value_lists(type, "multipart/form-data");
    if (body->is_form)
        return multipart_init(&body->form, type, error);
    if (!type || !http_value_lists(type, "application/octet-stream"))
        return FAIL(error, ERROR_INVALID,
                    "an upload's Content-Type must be multipart/form-data or "
                    "application/octet-stream");
    return 0;
}

void upload_body_release(struct upload_body *body)
{
    multipart_release(&body->form);
    decoder_free(body->decoder);
    buffer_release(&body->encoded);
    buffer_release(&body->plain);
}

void upload_body_add(struct upload_body *body, struct span bytes)
{
    buffer_append_span(body->decoder ? &body->encoded : &body->plain, bytes);
    body->is_decoding = body->decoder != NULL;
}

void upload_body_end(struct upload_body *body)
{
    body->has_arrived = true;
}

static enum upload_event begin_file(struct upload_body *body)
{
    body->is_in_file = true;
    body->has_had_file = true;
    body->filler = 0;
    return UPLOAD_FILE_BEGINS;
}

static enum upload_event end_file(struct upload_body *body)
{
    body->is_in_file = false;
    return UPLOAD_FILE_ENDS;
}

static enum upload_event read_raw(struct upload_body *body, struct span *content)
{
    if (!body->has_had_file)
        return begin_file(body);
    *content = buffer_span(&body->plain);
    body->told = content->length;
    return content->length > 0 ? UPLOAD_CONTENT : UPLOAD_NEEDS_INPUT;
}

/* Other fields are passed over, but not a file under another name, which would then be lost. */
static enum upload_event read_form(struct upload_body *body, struct span *content,
                                   struct error *error)
{
    for (;;) {
        struct span input = buffer_span(&body->plain);
        enum multipart_event event = multipart_next(&body->form, &input, content, error);
        size_t taken = body->plain.length - input.length;

        if (event == MULTIPART_FAILED)
            return UPLOAD_FAILED;
        if (event == MULTIPART_CONTENT && body->is_in_file) {
            body->told = taken;
            return UPLOAD_CONTENT;
        }
        buffer_consume(&body->plain, taken);
        body->filler += taken;
        if (body->filler > UPLOAD_FILLER_MAX)
            return FAIL(error, ERROR_INVALID, "the form has over %zu bytes that belong to no file",
                        UPLOAD_FILLER_MAX);
        if (event == MULTIPART_NEEDS_INPUT)
            return UPLOAD_NEEDS_INPUT;
        if (event == MULTIPART_PART_ENDS && body->is_in_file)
            return end_file(body);
        if (event != MULTIPART_PART_BEGINS)
            continue;
        if (body->form.name && text_equal(body->form.name, FILE_PART))
            return begin_file(body);
        if (body->form.filename)
            return FAIL(error, ERROR_INVALID, "the part with the file %.256s must be named \"%s\"",
                        body->form.filename, FILE_PART);
    }
}

static int decode_more(struct upload_body *body, struct error *error)
{
    struct span input = buffer_span(&body->encoded);
    enum decode_result result = decoder_step(body->decoder, &input, &body->plain);

    buffer_consume(&body->encoded, body->encoded.length - input.length);
    body->is_decoding = result == DECODE_HAS_MORE;
    if (result == DECODE_FAILED)
        return FAIL(error, ERROR_INVALID, "the body is not valid gzip");
    return 0;
}

static enum upload_event conclude(struct upload_body *body, struct error *error)
{
    if (body->decoder && !decoder_is_complete(body->decoder))
        return FAIL(error, ERROR_INVALID, "the body ends before its gzip stream does");
    if (body->is_form && !multipart_is_complete(&body->form))
        return FAIL(error, ERROR_INVALID, "the form ends before its last boundary");
    if (!body->has_had_file)
        return FAIL(error, ERROR_INVALID, "the form has no part named \"%s\"", FILE_PART);
    return body->is_in_file ? end_file(body) : UPLOAD_DONE;
}

enum upload_event upload_body_next(struct upload_body *body, struct span *content,
                                   struct error *error)
{
    buffer_consume(&body->plain, body->told);
    body->told = 0;
    for (;;) {
        enum upload_event event =
            body->is_form ? read_form(body, content, error) : read_raw(body, content);

        if (event != UPLOAD_NEEDS_INPUT)
            return event;
        if (!body->is_decoding)
            return body->has_arrived ? conclude(body, error) : UPLOAD_NEEDS_INPUT;
        if (decode_more(body, error) < 0)
            return UPLOAD_FAILED;
    }
}
