#include "guest/journal.h"

#include "base/memory.h"

void journal_pool_init(struct journal_pool *pool)
{
    *pool = (struct journal_pool){0};
    list_init(&pool->journals);
}

void journal_init(struct journal *journal, struct journal_pool *pool)
{
    *journal = (struct journal){.pool = pool};
    list_init(&journal->node);
    list_init(&journal->readers);
}

static bool can_evict(const struct journal *journal)
{
    LIST_EACH (reader, &journal->readers, struct journal_reader, node) {
        if (reader->next == journal->oldest)
            return false;
    }
    return journal->oldest != NULL;
}

static void evict(struct journal *journal)
{
    struct chunk *chunk = journal->oldest;

    CHECK(chunk != NULL);
    size_t size = sizeof(*chunk) + chunk->length;
    journal->size -= size;
    journal->pool->size -= size;
    journal->oldest = chunk->next;
    if (!journal->oldest) {
        journal->newest = NULL;
        list_remove(&journal->node);
    }
    free(chunk);
}

void journal_release(struct journal *journal)
{
    CHECK(list_is_empty(&journal->readers));
    while (journal->oldest)
        evict(journal);
}

static void trim_pool(struct journal_pool *pool)
{
    while (pool->size > JOURNALS_SIZE_MAX) {
        struct journal *victim = NULL;

        LIST_EACH (journal, &pool->journals, struct journal, node) {
            if (can_evict(journal) && (!victim || journal->oldest->serial < victim->oldest->serial))
                victim = journal;
        }
        if (!victim)
            return;
        /* As much as is needed from this one: a search for each tiny chunk would be slow. */
        while (pool->size > JOURNALS_SIZE_MAX && can_evict(victim))
            evict(victim);
    }
}

void journal_append(struct journal *journal, bool is_stderr, struct span bytes)
{
    size_t size = sizeof(struct chunk) + bytes.length;
    struct chunk *chunk = xrealloc(NULL, size);

    *chunk = (struct chunk){.sequence = ++journal->last_sequence,
                            .serial = ++journal->pool->last_serial,
                            .length = (uint32_t)bytes.length,
                            .is_stderr = is_stderr};
    memcpy(chunk->bytes, bytes.data, bytes.length);
    if (journal->newest) {
        journal->newest->next = chunk;
    } else {
        journal->oldest = chunk;
        list_append(&journal->pool->journals, &journal->node);
    }
    journal->newest = chunk;
    journal->size += size;
    journal->pool->size += size;
    LIST_EACH (reader, &journal->readers, struct journal_reader, node) {
        if (!reader->next)
            reader->next = chunk;
    }

    while (journal->size > JOURNAL_SIZE_MAX && can_evict(journal))
        evict(journal);
    trim_pool(journal->pool);
}

bool journal_is_read(const struct journal *journal)
{
    LIST_EACH (reader, &journal->readers, struct journal_reader, node) {
        if (reader->next)
            return false;
    }
    return true;
}

uint64_t journal_attach(struct journal *journal, struct journal_reader *reader, uint64_t after)
{
    uint64_t evicted = journal->oldest ? journal->oldest->sequence - 1 : journal->last_sequence;

    if (after < evicted || after > journal->last_sequence)
        after = evicted;
    reader->next = journal->oldest;
    while (reader->next && reader->next->sequence <= after)
        reader->next = reader->next->next;
    list_append(&journal->readers, &reader->node);
    return after;
}

void journal_detach(struct journal_reader *reader)
{
    list_remove(&reader->node);
}

const struct chunk *journal_take(struct journal_reader *reader)
{
    const struct chunk *chunk = reader->next;

    if (chunk)
        reader->next = chunk->next;
    return chunk;
}
