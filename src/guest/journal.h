/*
 * The recent output of each process, as numbered chunks, so that a client can attach again and
 * miss nothing. Past a limit the oldest chunks go, but never one that a reader has yet to take:
 * the owner keeps the size bounded by appending only while journal_is_read.
 */
#pragma once

#include "base/list.h"
#include "base/span.h"

/* Both count the chunks' headers too. */
#define JOURNAL_SIZE_MAX MIB(4)
#define JOURNALS_SIZE_MAX MIB(32)

struct chunk {
    struct chunk *next;
    uint64_t sequence; /* in its journal, from 1 */
    uint64_t serial;   /* in its pool */
    uint32_t length;
    bool is_stderr;
    uint8_t bytes[];
};

/* The journals that share JOURNALS_SIZE_MAX. */
struct journal_pool {
    struct list journals; /* those that hold chunks */
    size_t size;
    uint64_t last_serial;
};

struct journal {
    struct journal_pool *pool;
    struct list node;
    struct list readers;
    struct chunk *oldest;
    struct chunk *newest;
    size_t size;
    uint64_t last_sequence;
};

struct journal_reader {
    struct list node;
    const struct chunk *next; /* NULL when it has taken everything */
};

void journal_pool_init(struct journal_pool *pool);
void journal_init(struct journal *journal, struct journal_pool *pool);
/* Only without readers. */
void journal_release(struct journal *journal);

void journal_append(struct journal *journal, bool is_stderr, struct span bytes);
/* No reader has anything left to take. */
bool journal_is_read(const struct journal *journal);

/*
 * Starts a reader behind the chunk numbered `after`, and returns that number. If the chunks that
 * follow it are gone, or it does not exist yet, the reader starts at the oldest chunk instead, and
 * the number before that one is returned.
 */
uint64_t journal_attach(struct journal *journal, struct journal_reader *reader, uint64_t after);
void journal_detach(struct journal_reader *reader);
/* NULL when there is none. The chunk is valid until any journal of the pool is appended to. */
const struct chunk *journal_take(struct journal_reader *reader);
