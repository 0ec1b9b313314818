/* The input is a host's request, with or without a head, and is also a guest's output. */
#include "api/common/fields.h"
#include "api/mcp/content.h"
#include "api/mcp/parameters.h"
#include "api/mcp/profile.h"
#include "api/mcp/rpc.h"
#include "base/memory.h"

#define NOTICE_MAX 100
#define REPEATED_ONE_IN 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_arguments(json_t *arguments)
{
    const struct parameter parameters[] = {
        {"text", "", PARAMETER_TEXT, true, 1, 8},
        {"choice", "", PARAMETER_TEXT, .choices = (const char *const[]){"a", NULL}},
        {"count", "", PARAMETER_INTEGER, .min = 1, 9, 5},
        {0},
    };
    struct error error;

    if (!json_is_object(arguments) || parameters_check(parameters, arguments, &error) < 0)
        return;

    json_int_t count = json_integer_value(json_object_get(arguments, "count"));
    CHECK(count >= 1 && count <= 9 && json_object_size(arguments) <= 3);
    CHECK(json_is_string(json_object_get(arguments, "text")));
}

static void check_profile(json_t *document)
{
    AUTO_BUFFER struct buffer description = {0};
    struct profile profile;
    struct error error;

    if (profile_read(document, &profile, &error) == 0) {
        CHECK(profile.idle_timeout_s > 0 && profile.max_sandboxes > 0);
        profile_describe(&profile, &description);
        free(profile_identity(&profile));
    }
    profile_release(&profile);
}

static void check_request(struct span input)
{
    AUTO_JSON json_t *document = NULL;
    struct rpc_message message = {0};
    struct http_head head = {0};
    struct http_fault fault;

    bool has_head = http_head_parse(&head, &input, &fault) == HTTP_PARSE_DONE;
    AUTO_JSON json_t *refusal = rpc_parse(input, &document) ?: rpc_read(document, &message);
    if (!refusal && message.id && has_head)
        refusal = rpc_check_head(&message, &head);
    http_head_release(&head);
    if (refusal) {
        CHECK(json_is_string(field_get(refusal, "error.message")));
        return;
    }
    CHECK(!message.id || (message.method && !rpc_canceled_id(&message)));
    check_arguments(field_get(message.params, "arguments"));
    check_profile(field_get(document, "profile"));
}

/* Some inputs are repeated until they are cut, which is too slow to do to all. */
static void check_output(struct span bytes)
{
    AUTO_BUFFER struct buffer text = {0};
    struct excerpt excerpt = {0};
    size_t total = 0;

    do {
        excerpt_add(&excerpt, bytes);
        total += bytes.length;
    } while (bytes.length % REPEATED_ONE_IN == 1 && excerpt.cut == 0);
    CHECK(excerpt.head.length + excerpt.cut + excerpt.tail.length == total);
    excerpt_write(&excerpt, &text);
    excerpt_release(&excerpt);
    CHECK(text.length <= EXCERPT_HEAD_MAX + EXCERPT_TAIL_MAX + NOTICE_MAX);

    AUTO_JSON json_t *block = content_text(buffer_span(&text));
    CHECK(json_string_length(json_object_get(block, "text")) == text.length && block);
    json_decref(content_image(bytes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_request(span_of(data, size));
    check_output(span_of(data, size));
    return 0;
}
