/* Gives the same bytes to everything in the native API that reads what a client wrote. */
#include "api/common/body.h"
#include "api/common/cursor.h"
#include "api/common/duration.h"
#include "api/common/fields.h"
#include "api/common/route.h"
#include "api/common/timestamp.h"
#include "api/native/prefer.h"
#include "base/memory.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever input a refusal quotes, it must come out as JSON. */
static void check_refusal(int result, const struct error *error)
{
    if (result == 0)
        return;

    AUTO_JSON json_t *reply = error_to_json(error, true);
    int status = error_spell(error->code).status;
    CHECK(reply && (status == 400 || status == 422));
}

static void read_as_every_type(json_t *body, const char *field)
{
    static const char *const choices[] = {"one", "two", NULL};
    AUTO_BUFFER struct buffer bytes = {0};
    struct error error;
    const char *text = "";
    int64_t number;
    json_t *member;
    bool flag;
    int choice;

    check_refusal(field_text(body, field, 0, 64, &text, &error), &error);
    CHECK(strlen(text) <= 64 && text_is_utf8(span_of_text(text)));
    check_refusal(field_integer(body, field, 1, 99, &number, &error), &error);
    check_refusal(field_boolean(body, field, &flag, &error), &error);
    check_refusal(field_array(body, field, 1, 4, &member, &error), &error);
    check_refusal(field_choice(body, field, choices, &choice, &error), &error);
    check_refusal(field_duration(body, field, &number, &error), &error);
    check_refusal(field_base64(body, field, 64, &bytes, &error), &error);
    check_refusal(field_env(body, field, ENV_NAMES_SHELL, &member, &error), &error);
    check_refusal(field_metadata(body, field, &member, &error), &error);
}

static void fuzz_body(struct span bytes)
{
    AUTO_JSON json_t *body = NULL;
    struct error error;
    int result = body_parse(bytes, &body, &error);

    check_refusal(result, &error);
    if (result == 0) {
        read_as_every_type(body, "a");
        read_as_every_type(body, "a.b");
    }
}

static void fuzz_cursor(const char *text)
{
    char position[CURSOR_POSITION_SIZE];

    CHECK(!cursor_decode("things", text, position) || *position);
    if (*text && strlen(text) < CURSOR_POSITION_SIZE) {
        AUTO_FREE char *cursor = cursor_encode("things", text);
        CHECK(cursor_decode("things", cursor, position) && text_equal(position, text));
    }
}

static void fuzz_route(const char *path)
{
    const char *pattern = "/{a}/{b}:{c}";
    struct route_match match;

    if (route_match(pattern, path, &match)) {
        CHECK(*route_parameter(pattern, &match, "a") && *route_parameter(pattern, &match, "c"));
        route_match_release(&match);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    const struct http_head head = {.fields = {{"Prefer", text}}, .field_count = 1};
    int64_t milliseconds;

    fuzz_body(span_of(data, size));
    fuzz_cursor(text);
    fuzz_route(text);
    CHECK(!duration_parse(text, &milliseconds) || milliseconds > 0);
    CHECK(!timestamp_parse(text, &milliseconds) || milliseconds >= 0);
    CHECK(prefer_wait_seconds(&head) <= PREFER_WAIT_MAX_SECONDS);
    return 0;
}
