#include "seeded.h"

#include "guest/journal.h"

#define CHUNK_SIZE KIB(32)
#define CHUNKS_KEPT (JOURNAL_SIZE_MAX / (CHUNK_SIZE + sizeof(struct chunk)))

static struct journal_pool pool;

/* Fills each chunk with the low byte of its sequence number. */
static void append(struct journal *journal, size_t count, size_t size)
{
    static uint8_t bytes[CHUNK_SIZE];

    for (size_t i = 0; i < count; i++) {
        memset(bytes, (uint8_t)(journal->last_sequence + 1), size);
        journal_append(journal, journal->last_sequence % 2, span_of(bytes, size));
    }
}

static void expect_chunk(const struct chunk *chunk, uint64_t sequence)
{
    assert_non_null(chunk);
    assert_int_equal(chunk->sequence, sequence);
    assert_int_equal(chunk->is_stderr, sequence % 2 == 0);
    assert_int_equal(chunk->bytes[chunk->length - 1], (uint8_t)sequence);
}

/* A reader that asks for `after` gets everything after `actual`. */
static void expect_replay(struct journal *journal, uint64_t after, uint64_t actual)
{
    struct journal_reader reader;

    assert_int_equal(journal_attach(journal, &reader, after), actual);
    while (actual < journal->last_sequence)
        expect_chunk(journal_take(&reader), ++actual);
    assert_null(journal_take(&reader));
    journal_detach(&reader);
}

static int start_pool(UNUSED void **state)
{
    journal_pool_init(&pool);
    return 0;
}

static int expect_empty_pool(UNUSED void **state)
{
    return pool.size == 0 && list_is_empty(&pool.journals) ? 0 : -1;
}

TEST(a_reader_continues_where_it_was)
{
    struct journal journal;

    journal_init(&journal, &pool);
    expect_replay(&journal, 0, 0);
    append(&journal, 5, 10);
    for (uint64_t after = 0; after <= 5; after++)
        expect_replay(&journal, after, after);
    expect_replay(&journal, 6, 0);
    journal_release(&journal);
}

TEST(the_oldest_chunks_are_evicted)
{
    struct journal journal;

    journal_init(&journal, &pool);
    append(&journal, CHUNKS_KEPT + 10, CHUNK_SIZE);
    expect_replay(&journal, 0, 10);
    expect_replay(&journal, 9, 10);
    expect_replay(&journal, 10, 10);
    expect_replay(&journal, 11, 11);
    expect_replay(&journal, UINT64_MAX, 10);
    journal_release(&journal);
}

TEST(tiny_chunks_count_with_their_headers)
{
    struct journal journal;

    journal_init(&journal, &pool);
    append(&journal, JOURNAL_SIZE_MAX / sizeof(struct chunk), 1);
    assert_true(journal.oldest->sequence > 1);
    journal_release(&journal);
}

TEST(a_full_pool_evicts_the_oldest_output_that_nobody_awaits)
{
    struct journal journals[JOURNALS_SIZE_MAX / JOURNAL_SIZE_MAX + 2];
    struct journal_reader slow;

    for (size_t i = 0; i < ARRAY_SIZE(journals); i++)
        journal_init(&journals[i], &pool);
    journal_attach(&journals[0], &slow, 0);
    for (size_t i = 0; i < ARRAY_SIZE(journals); i++) {
        append(&journals[i], CHUNKS_KEPT, CHUNK_SIZE);
        assert_true(pool.size <= JOURNALS_SIZE_MAX);
    }
    assert_false(journal_is_read(&journals[0]));
    expect_replay(&journals[0], 0, 0);
    expect_replay(&journals[1], 0, CHUNKS_KEPT);
    expect_replay(&journals[3], 0, 0);
    journal_detach(&slow);
    for (size_t i = 0; i < ARRAY_SIZE(journals); i++)
        journal_release(&journals[i]);
}

TEST(attached_readers_miss_nothing_and_memory_stays_bounded)
{
    struct {
        struct journal journal;
        struct journal_reader reader;
        bool is_attached;
        uint64_t seen;
    } all[24] = {0};
    size_t gaps = 0;
    uint64_t seed = 1;

    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        journal_init(&all[i].journal, &pool);
    for (int step = 0; step < 60000; step++) {
        __auto_type one = &all[seeded_below(&seed, ARRAY_SIZE(all))];

        if (seeded_below(&seed, 200) == 0) {
            if (one->is_attached) {
                journal_detach(&one->reader);
            } else {
                uint64_t after = journal_attach(&one->journal, &one->reader, one->seen);
                assert_true(after >= one->seen);
                gaps += after > one->seen;
                one->seen = after;
            }
            one->is_attached = !one->is_attached;
        } else if (journal_is_read(&one->journal)) {
            append(&one->journal, 1, 1 + seeded_below(&seed, CHUNK_SIZE));
        } else {
            expect_chunk(journal_take(&one->reader), ++one->seen);
        }
        assert_true(one->journal.size <= JOURNAL_SIZE_MAX);
        assert_true(pool.size <= JOURNALS_SIZE_MAX + ARRAY_SIZE(all) * 2 * CHUNK_SIZE);
    }
    assert_true(gaps > 0);
    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        if (all[i].is_attached)
            journal_detach(&all[i].reader);
        journal_release(&all[i].journal);
    }
}

#define WITH_POOL(test) cmocka_unit_test_setup_teardown(test, start_pool, expect_empty_pool)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_POOL(a_reader_continues_where_it_was),
        WITH_POOL(the_oldest_chunks_are_evicted),
        WITH_POOL(tiny_chunks_count_with_their_headers),
        WITH_POOL(a_full_pool_evicts_the_oldest_output_that_nobody_awaits),
        WITH_POOL(attached_readers_miss_nothing_and_memory_stays_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
