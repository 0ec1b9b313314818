/* The parts of src/base that do no I/O. */
#include "seeded.h"

#include <errno.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/error.h"
#include "base/id.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"

TEST(a_buffer_is_a_queue_that_stays_small)
{
    static uint8_t source[MIB(1)];
    AUTO_BUFFER struct buffer queue = {0};
    size_t largest = 0;
    size_t head = 0;
    uint64_t seed = 1;

    seeded_fill(&seed, source, sizeof(source));
    while (head + queue.length + KIB(1) <= sizeof(source)) {
        buffer_append(&queue, source + head + queue.length, seeded_size(&seed, KIB(1)));
        largest = GREATER(largest, queue.length);
        size_t taken = seeded_size(&seed, queue.length);
        buffer_consume(&queue, taken);
        head += taken;
        assert_span_equal(buffer_span(&queue), span_of(source + head, queue.length));
    }
    assert_true(queue.capacity <= 2 * largest);
}

TEST(a_span_gives_back_what_a_buffer_took)
{
    AUTO_BUFFER struct buffer buffer = {0};
    const char *text;
    uint64_t large;
    uint32_t small;

    assert_string_equal(buffer_text(&buffer), "");
    buffer_append_u32(&buffer, 0x01020304);
    buffer_append_u64(&buffer, UINT64_MAX - 1);
    buffer_printf(&buffer, "%s%c%d", "one", '\0', 2);

    struct span rest = buffer_span(&buffer);
    assert_int_equal(rest.data[0], 4);
    assert_true(span_take_u32(&rest, &small) && small == 0x01020304);
    assert_true(span_take_u64(&rest, &large) && large == UINT64_MAX - 1);
    assert_true(span_take_text(&rest, &text) && text_equal(text, "one"));
    assert_false(span_take_text(&rest, &text));
    assert_false(span_take_u32(&rest, &small));
    assert_span_equal(rest, LITERAL("2"));
}

TEST(text_is_cut_and_terminated)
{
    char text[4];

    assert_true(text_copy(text, sizeof(text), "abc"));
    assert_false(text_copy(text, sizeof(text), "wxyz"));
    assert_string_equal(text, "wxy");
    assert_true(text_format(text, sizeof(text), "%d", 123));
    assert_false(text_format(text, sizeof(text), "%d", 4567));
    assert_string_equal(text, "456");
    assert_string_equal(text_after("sbx_1", "sbx_"), "1");
    assert_null(text_after("sb", "sbx_"));
}

TEST(numbers_are_digits_only)
{
    static const char *const refused[] = {
        "", "-1", "+1", " 1", "1 ", "0x1", "18446744073709551616"};
    uint64_t value;

    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(text_parse_number(span_of_text(refused[i]), UINT64_MAX, &value));
    assert_true(text_parse_number(LITERAL("18446744073709551615"), UINT64_MAX, &value));
    assert_int_equal(value, UINT64_MAX);
    assert_true(text_parse_number(LITERAL("0255"), 255, &value));
    assert_false(text_parse_number(LITERAL("256"), 255, &value));
}

TEST(only_well_formed_utf8_passes)
{
    static const char *const refused[] = {"\x80",         "\xc0\xaf",         "\xe0\x9f\xbf",
                                          "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x89"};
    char text[] = "≤\n\xe2\x89 \xc2\x9b";

    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(text_is_utf8(span_of_text(refused[i])));
    assert_true(text_is_utf8(LITERAL("a\0é≤\xf4\x8f\xbf\xbf")));
    text_make_utf8(text);
    assert_string_equal(text, "≤\n?? \xc2\x9b");
    text_make_printable(text);
    assert_string_equal(text, "≤??? ??");
}

TEST(errors_gain_context_and_stay_valid_text)
{
    AUTO_BUFFER struct buffer long_text = {0};
    struct error error;

    errno = ENOSPC;
    error_set_errno(&error, "cannot write %s", "a\nb");
    error_wrap(&error, "saving");
    assert_int_equal(errno, ENOSPC);
    assert_int_equal(error.code, ERROR_DISK_FULL);
    assert_string_equal(error.message, "saving: cannot write a?b: No space left on device");

    for (int i = 0; i < ERROR_MESSAGE_MAX; i++)
        buffer_printf(&long_text, "≤");
    error_set(&error, ERROR_INVALID, "%s", buffer_text(&long_text));
    assert_int_equal(strlen(error.message), ERROR_MESSAGE_MAX - 1);
    assert_true(text_is_utf8(span_of_text(error.message)));
}

TEST(identifiers_are_distinct_and_checked)
{
    char first[ID_SIZE];
    char second[ID_SIZE];

    id_generate(first, "sbx_");
    id_generate(second, "sbx_");
    assert_string_not_equal(first, second);
    assert_true(id_is_valid(first, "sbx_"));
    assert_false(id_is_valid(first, "op_"));
    first[10] = '/';
    assert_false(id_is_valid(first, "sbx_"));
    second[strlen(second) - 1] = '\0';
    assert_false(id_is_valid(second, "sbx_"));
}

TEST(times_are_formatted_and_clamped)
{
    char text[TIMESTAMP_SIZE];

    clock_format(text, INT64_C(1709210096007));
    assert_string_equal(text, "2024-02-29T12:34:56.007Z");
    clock_format(text, INT64_MIN);
    assert_string_equal(text, "1970-01-01T00:00:00.000Z");
    clock_format(text, INT64_MAX);
    assert_string_equal(text, "9999-12-31T23:59:59.999Z");
}

TEST(string_lists_keep_empty_strings)
{
    AUTO_BUFFER struct buffer list = {0};

    STRINGS_ADD(&list, "a", "");
    strings_add(&list, "n=%d", 1);
    AUTO_FREE char **array = strings_to_array(buffer_span(&list));
    assert_string_equal(array[0], "a");
    assert_string_equal(array[1], "");
    assert_string_equal(array[2], "n=1");
    assert_null(array[3]);
}

TEST(a_list_may_shrink_while_it_is_walked)
{
    struct item {
        int value;
        struct list node;
    } items[] = {{1}, {2}, {3}};
    struct list head;
    int digits = 0;

    list_init(&head);
    for (size_t i = 0; i < ARRAY_SIZE(items); i++)
        list_append(&head, &items[i].node);
    LIST_EACH (item, &head, struct item, node) {
        digits = digits * 10 + item->value;
        if (item->value != 2)
            list_remove(&item->node);
    }
    assert_int_equal(digits, 123);
    assert_int_equal(list_count(&head), 1);
    assert_ptr_equal(LIST_FIRST(&head, struct item, node), &items[1]);
}

TEST(base64_is_strict_and_reversible)
{
    static const char *const refused[] = {
        "QQ", "QQ=", "Q===", "====", "Q=Q=", "QQ-_", " QQ=", "QUJD    ", "QQ==QQ==", "QUJ\n"};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    uint8_t source[64];
    uint64_t seed = 1;

    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(base64_decode(&bytes, span_of_text(refused[i])));
    for (size_t size = 0; size <= sizeof(source); size++) {
        seeded_fill(&seed, source, size);
        base64_encode(&text, span_of(source, size));
        assert_true(base64_decode(&bytes, buffer_span(&text)));
        assert_span_equal(buffer_span(&bytes), span_of(source, size));
        buffer_clear(&text);
        buffer_clear(&bytes);
    }
    base64_encode(&text, LITERAL("\xfb\xff"));
    assert_string_equal(buffer_text(&text), "+/8=");
}

TEST(sha256_matches_the_standard)
{
    char hex[SHA256_HEX_SIZE];

    sha256_hex(hex, LITERAL("abc"));
    assert_string_equal(hex, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_is_a_queue_that_stays_small),
        cmocka_unit_test(a_span_gives_back_what_a_buffer_took),
        cmocka_unit_test(text_is_cut_and_terminated),
        cmocka_unit_test(numbers_are_digits_only),
        cmocka_unit_test(only_well_formed_utf8_passes),
        cmocka_unit_test(errors_gain_context_and_stay_valid_text),
        cmocka_unit_test(identifiers_are_distinct_and_checked),
        cmocka_unit_test(times_are_formatted_and_clamped),
        cmocka_unit_test(string_lists_keep_empty_strings),
        cmocka_unit_test(a_list_may_shrink_while_it_is_walked),
        cmocka_unit_test(base64_is_strict_and_reversible),
        cmocka_unit_test(sha256_matches_the_standard),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
