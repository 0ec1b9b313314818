/*
 * The database: SQLite in WAL mode, used from the event loop. Only files in this folder hold SQL,
 * and they keep to what PostgreSQL also takes.
 */
#pragma once

#include "base/error.h"

struct store;

/*
 * Makes the file or migrates it to the current schema. A newer schema is refused. This process
 * must not have it open already, since that connection would lose its locks.
 */
struct store *store_open(const char *path, struct error *error);
/* Beside a server that may be writing it. Any schema but the current one is refused. */
struct store *store_open_to_read(const char *path, struct error *error);
/* Into an empty file that exists, as the transaction under way sees it. The file is not flushed. */
int store_copy(struct store *store, const char *path, struct error *error);
void store_close(struct store *store);

enum durability {
    /* Enough for what dies with the host anyway. The commit does not wait for the disk. */
    SURVIVES_CRASH,
    SURVIVES_POWER_CUT,
};

/* Transactions do not nest. A statement outside one SURVIVES_CRASH. */
int store_begin(struct store *store, enum durability durability, struct error *error);
/* Commits if `result` is not negative, otherwise rolls back. Returns 0 only if it committed. */
int store_end(struct store *store, int result, struct error *error);
