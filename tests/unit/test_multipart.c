#include "base/buffer.h"
#include "base/memory.h"
#include "http/multipart.h"
#include "http/range.h"
#include "seeded.h"

#define TYPE "multipart/form-data; boundary=b"
#define PART(disposition) "--b\r\nContent-Disposition: form-data; " disposition "\r\n\r\n"

/* "<name|filename>content;" for each part, then "." if the form is whole or "!" if it failed. */
static void tell(const char *type, const char *text, size_t step, struct buffer *story)
{
    __attribute__((cleanup(multipart_release))) struct multipart parser;
    struct span input = span_of(text, 0);
    struct span content;
    struct error error;

    enum multipart_event event = multipart_init(&parser, type, &error);
    while (event != MULTIPART_FAILED) {
        size_t unoffered = strlen((const char *)input.data) - input.length;

        event = multipart_next(&parser, &input, &content, &error);
        if (event == MULTIPART_PART_BEGINS)
            buffer_printf(story, "<%s|%s>", parser.name ? parser.name : "-",
                          parser.filename ? parser.filename : "-");
        else if (event == MULTIPART_CONTENT)
            buffer_append_span(story, content);
        else if (event == MULTIPART_PART_ENDS)
            buffer_append_u8(story, ';');
        else if (event == MULTIPART_NEEDS_INPUT && unoffered == 0)
            break;
        else
            input.length += LESSER(step, unoffered);
    }
    if (event == MULTIPART_FAILED || multipart_is_complete(&parser))
        buffer_append_u8(story, event == MULTIPART_FAILED ? '!' : '.');
}

static void expect(const char *type, const char *text, const char *wanted)
{
    static const size_t steps[] = {1, 2, 7, SIZE_MAX};

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        AUTO_BUFFER struct buffer story = {0};

        tell(type, text, steps[i], &story);
        assert_string_equal(buffer_text(&story), wanted);
    }
}

TEST(parts_read_the_same_in_pieces_of_any_size)
{
    expect(TYPE, PART("name=a") "one\r\n" PART("name=b") "\r\n--b--", "<a|->one;<b|->;.");
    expect(TYPE, PART("name=a") "\r\n--\r\n-b\n--b\r\r\n--b--\r\n", "<a|->\r\n--\r\n-b\n--b\r;.");
    expect(TYPE, "before\r\n--b \t\r\n\r\ntext\r\n--b--after\r\n--b\r\n", "<-|->text;.");
    expect(TYPE, PART("name=a") "--b--", "<a|->;.");
    expect(TYPE, "--b--", ".");
}

TEST(a_part_that_is_cut_short_does_not_end)
{
    expect(TYPE, PART("name=a") "text\r\n--b", "<a|->text");
    expect(TYPE, PART("name=a") "text\r\n--b-", "<a|->text");
    expect(TYPE, PART("name=a") "text\r\n--bb\r\nmore\r\n--b--", "<a|->text!");
}

TEST(names_are_unquoted_and_otherwise_kept)
{
    expect(TYPE, PART("NAME=\"f\" ; filename=\"/a;b=c %22\"") "--b--", "<f|/a;b=c %22>;.");
    expect(TYPE, PART("filename=\"a\\\"b\\\\c\\d\";") "--b--", "<-|a\"b\\c\\d>;.");
    expect(TYPE, PART("filename*=utf-8'en'%C3%A9; filename=e") "--b--", "<-|\xc3\xa9>;.");
}

TEST(malformed_heads_are_refused)
{
    static const char *const forms[] = {
        PART("name=\"open"),
        PART("name=\"a\"b"),
        PART("name"),
        PART("name=a; name=b"),
        PART("filename*=latin1''a"),
        PART("filename*=utf-8''%00"),
        "--b\r\nno colon\r\n\r\n",
        "--b\r\nContent-Transfer-Encoding: base64\r\n\r\n",
    };
    AUTO_FREE char *endless = xprintf("--b\r\nX: %*s", (int)MULTIPART_HEAD_MAX, "");

    for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
        expect(TYPE, forms[i], "!");
    expect(TYPE, endless, "!");
}

TEST(the_boundary_comes_from_the_content_type)
{
    AUTO_FREE char *longest = xprintf("a/b; boundary=%0*d", MULTIPART_BOUNDARY_MAX, 0);
    AUTO_FREE char *too_long = xprintf("%s0", longest);

    expect("a/b; charset=utf-8; Boundary=\"x; y\"", "--x; y--", ".");
    expect(longest, "", "");
    expect(too_long, "", "!");
    expect("a/b", "", "!");
    expect("a/b; boundary=", "", "!");
}

static void expect_range(const char *value, uint64_t offset, uint64_t length)
{
    struct http_range range;

    assert_true(http_range_parse(value, &range));
    assert_int_equal(http_range_fit(&range, 100), length > 0);
    assert_true(length == 0 || (range.offset == offset && range.length == length));
}

TEST(one_range_is_fitted_and_anything_else_ignored)
{
    static const char *const ignored[] = {
        "",          "bytes=",        "bytes=-",
        "bytes=5-4", "bytes=0-1,3-4", "lines=0-1",
        "bytes=a-",  "bytes=--1",     "bytes=0-99999999999999999999",
    };
    struct http_range range;

    expect_range("bytes=0-0", 0, 1);
    expect_range("Bytes=10-", 10, 90);
    expect_range("bytes=99-9223372036854775807", 99, 1);
    expect_range("bytes=-10", 90, 10);
    expect_range("bytes=-200", 0, 100);
    expect_range("bytes=100-", 0, 0);
    expect_range("bytes=-0", 0, 0);
    for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
        assert_false(http_range_parse(ignored[i], &range));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_read_the_same_in_pieces_of_any_size),
        cmocka_unit_test(a_part_that_is_cut_short_does_not_end),
        cmocka_unit_test(names_are_unquoted_and_otherwise_kept),
        cmocka_unit_test(malformed_heads_are_refused),
        cmocka_unit_test(the_boundary_comes_from_the_content_type),
        cmocka_unit_test(one_range_is_fitted_and_anything_else_ignored),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
