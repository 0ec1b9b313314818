#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "gateway/scrub.h"
#include "seeded.h"

#define KEY "sk-live/9fQ+x7_Zr2Lm0Vb8"

static void scrubber_free_indirect(struct scrubber **scrubber)
{
    scrubber_free(*scrubber);
}

#define AUTO_SCRUBBER __attribute__((cleanup(scrubber_free_indirect)))

static struct scrubber *scrubber_of(const char *value)
{
    struct scrubber *scrubber = scrubber_new();

    scrubber_add(scrubber, "demo", span_of_text(value));
    return scrubber;
}

static void assert_scrubbed(const struct scrubber *scrubber, const char *text, const char *expected)
{
    AUTO_FREE char *copy = xstrdup(text);
    const char *name = scrub_in_place(scrubber, copy, strlen(copy));

    assert_string_equal(copy, expected);
    assert_int_equal(name != NULL, !text_equal(text, expected));
}

static void assert_all_masked(const struct scrubber *scrubber, const char *spelling)
{
    AUTO_FREE char *mask = memset(xstrdup(spelling), SCRUB_MASK, strlen(spelling));
    AUTO_FREE char *text = xprintf("<%s>", spelling);
    AUTO_FREE char *expected = xprintf("<%s>", mask);

    assert_scrubbed(scrubber, text, expected);
}

/* How many bytes at the end of `text` are not given out. */
static size_t count_held(const struct scrubber *scrubber, const char *text)
{
    AUTO_BUFFER struct buffer output = {0};
    struct scrub scrub = {scrubber};

    scrub_write(&scrub, span_of_text(text), &output);
    scrub_release(&scrub);
    return strlen(text) - output.length;
}

static struct buffer stream(const struct scrubber *scrubber, struct span text, size_t first,
                            size_t later)
{
    struct buffer output = {0};
    struct scrub scrub = {scrubber};
    struct span piece;

    for (size_t size = first; text.length > 0; size = later) {
        assert_true(span_take(&text, LESSER(size, text.length), &piece));
        scrub_write(&scrub, piece, &output);
    }
    scrub_finish(&scrub, &output);
    assert_int_equal(scrub.held.length, 0);
    return output;
}

TEST(escaped_spellings_are_masked_whole)
{
    static const char *const spellings[] = {
        KEY,
        "sk-live%2F9fQ%2Bx7_Zr2Lm0Vb8",
        "%73%6b%2Dlive%2f9fQ+x7_Zr2Lm0Vb%38",
        "sk-live%25252F9fQ%252bx7_Zr2Lm0Vb8",
        "sk-live\\/9fQ+x7_Zr2Lm0Vb8",
        "\\u0073k-live\\u002f9fQ\\u002Bx7_Zr2Lm0Vb\\u0038",
        "sk-live\\\\\\/9fQ\\\\u002bx7_Zr2Lm0Vb8",
        "sk-live%5C%2F9fQ%2Bx7_Zr2Lm0Vb8",
        "sk-live\\u00252F9fQ+x7_Zr2Lm0Vb8",
    };
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of(KEY);

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        assert_all_masked(scrubber, spellings[i]);
}

TEST(a_value_is_masked_in_any_letter_case)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of(KEY);

    assert_all_masked(scrubber, "sk-live/9fq+x7_zr2lm0vb8");
    assert_all_masked(scrubber, "SK-LIVE%2F9FQ%2BX7_ZR2LM0VB8");
    assert_scrubbed(scrubber, "SK-LIVE/9FQ+X7_ZR2LM0VB9", "SK-LIVE/9FQ+X7_ZR2LM0VB9");
}

TEST(a_secret_may_itself_look_escaped)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of("a%41 \"b\\/c\\u0041%");

    assert_all_masked(scrubber, "a%41 \"b\\/c\\u0041%");
    assert_all_masked(scrubber, "a%41 \\\"b\\\\/c\\\\u0041%");
    assert_all_masked(scrubber, "a%2541+%22b%5C%2Fc%5Cu0041%25");
}

TEST(the_parts_of_a_value_are_masked_alone)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of("Bearer " KEY);

    /* robot:hunter2hunter2 */
    scrubber_add(scrubber, "basic", LITERAL("Basic cm9ib3Q6aHVudGVyMmh1bnRlcjI="));
    scrubber_add(scrubber, "pair", LITERAL("key_as_the_user:x"));
    assert_all_masked(scrubber, "Bearer " KEY);
    assert_all_masked(scrubber, KEY);
    assert_all_masked(scrubber, "robot:hunter2hunter2");
    assert_all_masked(scrubber, "hunter2hunter2");
    assert_all_masked(scrubber, "key_as_the_user");
    assert_scrubbed(scrubber, "Bearer robot", "Bearer robot");
}

TEST(base64_gives_away_no_bit_of_the_end)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of("hunter2hunter2");

    assert_scrubbed(scrubber,
                    "Basic cm9ib3Q6aHVudGVyMmh1bnRlcjI=", "Basic cm9ib3Q6*******************=");
    assert_scrubbed(scrubber, "Z2l0Omh1bnRlcjJodW50ZXIy", "Z2l0Om******************");
    assert_scrubbed(scrubber, "eDpodW50ZXIyaHVudGVyMg", "eDp*******************");
}

TEST(overlapping_values_are_all_masked)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of("abcdefgh");

    scrubber_add(scrubber, "longer", LITERAL("abcdefgh12"));
    scrubber_add(scrubber, "later", LITERAL("h12345678"));
    assert_scrubbed(scrubber, "abcdefgh1 abcdefgh12345678 x", "********1 **************** x");
    for (size_t split = 0; split < 17; split++) {
        AUTO_BUFFER struct buffer output = stream(scrubber, LITERAL("abcdefgh12345678."), split, 1);

        assert_string_equal(buffer_text(&output), "****************.");
    }
}

TEST(a_token_stream_is_not_delayed)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of(KEY);

    assert_int_equal(count_held(scrubber, "data: {\"text\":\"ask-\"}\n\n"), 0);
    assert_int_equal(count_held(scrubber, "sk-live/9fQ\n"), 0);
    assert_int_equal(count_held(scrubber, "100%\n"), 0);
    assert_int_equal(count_held(scrubber, "{\"text\":\"sk-live\"}"), 0);
    assert_int_equal(count_held(scrubber, "Hello, world"), 0);
    assert_int_equal(count_held(scrubber, "the key is sk-li"), 5);
}

TEST(holding_back_does_not_tell_a_right_guess_from_a_wrong_one)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of(KEY);
    AUTO_SCRUBBER struct scrubber *other = scrubber_of("sk-AAAAAAAAAAAAAAAAAAAAA");

    for (int known = 3; known < (int)strlen(KEY) - 1; known++) {
        for (int guess = ' '; guess <= '~'; guess++) {
            AUTO_FREE char *text = xprintf("%.*s%c", known, KEY, guess);

            assert_int_equal(count_held(scrubber, text), count_held(other, text));
            assert_scrubbed(scrubber, text, text);
        }
    }
}

TEST(hurrying_gives_out_only_the_first_bytes)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of(KEY);
    AUTO_BUFFER struct buffer output = {0};
    struct scrub scrub = {scrubber};

    for (const char *next = "a " KEY " b"; *next; next++) {
        scrub_write(&scrub, span_of(next, 1), &output);
        scrub_hurry(&scrub, &output);
    }
    assert_string_equal(buffer_text(&output), "a sk********************** b");
    scrub_release(&scrub);
}

TEST(a_stream_learns_of_a_new_value)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of(KEY);
    AUTO_BUFFER struct buffer output = {0};
    struct scrub scrub = {scrubber};

    assert_null(scrub_write(&scrub, LITERAL("sk-live/"), &output));
    scrubber_add(scrubber, "next", LITERAL("sk-live/rotated"));
    scrub_write(&scrub, LITERAL("rotated"), &output);
    assert_string_equal(scrub_finish(&scrub, &output), "next");
    assert_string_equal(buffer_text(&output), "***************");
}

TEST(the_value_that_was_added_longest_ago_goes_first)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of(KEY);

    for (int i = 0; i < SCRUB_VALUES_MAX; i++) {
        AUTO_FREE char *value = xprintf("v%04d", i);

        scrubber_add(scrubber, "many", span_of_text(value));
        scrubber_add(scrubber, "demo", LITERAL(KEY));
    }
    assert_all_masked(scrubber, KEY);
    assert_scrubbed(scrubber, "v0000 v0001", "v0000 *****");
}

/* Properties. */

static void append_noise(uint64_t *seed, struct buffer *to, size_t length)
{
    while (length-- > 0)
        buffer_append_u8(to, (uint8_t)('!' + seeded_below(seed, '~' - '!' + 1)));
}

static void to_base64(uint64_t *seed, struct buffer *text)
{
    AUTO_BUFFER struct buffer plain = {0};

    append_noise(seed, &plain, seeded_below(seed, 3));
    buffer_append_span(&plain, buffer_span(text));
    append_noise(seed, &plain, seeded_below(seed, 3));
    buffer_clear(text);
    base64_encode(text, buffer_span(&plain));
}

static void to_url_alphabet(struct buffer *text)
{
    for (char *next = (char *)buffer_text(text); (next = strpbrk(next, "+/"));)
        *next = *next == '+' ? '-' : '_';
}

/* What the format demands, and each other character by chance. */
static void escape(uint64_t *seed, struct buffer *text, bool is_json)
{
    AUTO_FREE char *plain = xstrdup(buffer_text(text));

    buffer_clear(text);
    for (const char *next = plain; *next; next++) {
        bool must = is_json ? *next == '"' || *next == '\\' : *next == '%';
        size_t choice = seeded_below(seed, must ? 3 : 8);

        if (is_json && choice == 2 && (must || *next == '/'))
            buffer_printf(text, "\\%c", *next);
        else if (choice > 2)
            buffer_append_u8(text, (uint8_t)*next);
        else
            buffer_printf(text, choice ? "%s%02x" : "%s%02X", is_json ? "\\u00" : "%", *next);
    }
}

static size_t count_masked(struct span text)
{
    size_t count = 0;

    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] == SCRUB_MASK;
    return count;
}

TEST(any_spelling_is_masked_alike_at_every_split)
{
    for (uint64_t round = 0; round < 400; round++) {
        uint64_t seed = round;
        AUTO_BUFFER struct buffer text = {0};

        append_noise(&seed, &text, SCRUB_VALUE_MIN + seeded_below(&seed, 36));
        AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of(buffer_text(&text));
        size_t length = text.length;
        size_t depth = seeded_below(&seed, length < 8 ? 2 : 3);
        for (size_t i = 0; i < depth; i++)
            to_base64(&seed, &text);
        if (depth > 0 && seeded_below(&seed, 2))
            to_url_alphabet(&text);
        if (seeded_below(&seed, 3))
            escape(&seed, &text, seeded_below(&seed, 2));

        AUTO_FREE char *whole = xprintf("a %s z\n", buffer_text(&text));
        AUTO_BUFFER struct buffer expected = stream(scrubber, span_of_text(whole), SIZE_MAX, 0);
        assert_int_equal(expected.length, strlen(whole));
        assert_true(count_masked(buffer_span(&expected)) >=
                    (depth ? length * 4 / 3 - 1 : text.length));

        for (size_t split = 0; split <= expected.length; split++) {
            AUTO_BUFFER struct buffer output =
                stream(scrubber, span_of_text(whole), split, split ? SIZE_MAX : 1);

            assert_int_equal(output.length, expected.length);
            /* Of base64 in base64, the first two characters may get through, and be escaped. */
            if (depth < 2)
                assert_span_equal(buffer_span(&output), buffer_span(&expected));
            else
                assert_true(count_masked(buffer_span(&output)) + 3 * strlen("\\u0000") >
                            count_masked(buffer_span(&expected)));
        }
    }
}

TEST(other_bytes_pass_unchanged)
{
    AUTO_SCRUBBER struct scrubber *scrubber = scrubber_of(KEY);
    static uint8_t bytes[KIB(256)];
    uint64_t seed = 1;

    seeded_fill(&seed, bytes, sizeof(bytes));
    AUTO_BUFFER struct buffer output = stream(scrubber, span_of(bytes, sizeof(bytes)), 1, 37);
    assert_span_equal(buffer_span(&output), span_of(bytes, sizeof(bytes)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escaped_spellings_are_masked_whole),
        cmocka_unit_test(a_value_is_masked_in_any_letter_case),
        cmocka_unit_test(a_secret_may_itself_look_escaped),
        cmocka_unit_test(the_parts_of_a_value_are_masked_alone),
        cmocka_unit_test(base64_gives_away_no_bit_of_the_end),
        cmocka_unit_test(overlapping_values_are_all_masked),
        cmocka_unit_test(a_token_stream_is_not_delayed),
        cmocka_unit_test(holding_back_does_not_tell_a_right_guess_from_a_wrong_one),
        cmocka_unit_test(hurrying_gives_out_only_the_first_bytes),
        cmocka_unit_test(a_stream_learns_of_a_new_value),
        cmocka_unit_test(the_value_that_was_added_longest_ago_goes_first),
        cmocka_unit_test(any_spelling_is_masked_alike_at_every_split),
        cmocka_unit_test(other_bytes_pass_unchanged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
