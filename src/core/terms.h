/*
 * A sandbox's terms: how long it runs whether used or not, what becomes of it then, and who may
 * reach its ports. Its time starts anew whenever it begins to run. One that has no terms runs
 * without end, and its ports are private. Forks inherit them.
 */
#pragma once

#include "core/sandbox.h"

/* 1 if it has terms. If not, 0 and terms that allow nothing and never end. */
int terms_get(const struct sandbox *sandbox, struct terms_record *terms, struct error *error);
/* Starts its time anew if it runs, and otherwise says how long its next will be. */
int terms_set_length(const struct sandbox *sandbox, int64_t length_ms, struct error *error);
/* If it rests, the retention counts from now. */
int terms_set_retention(const struct sandbox *sandbox, int64_t retention_ms, struct error *error);

/* The rest is for the core. */

/* In the transaction that stores a new sandbox. */
int terms_insert(struct store *store, const char *sandbox_id, struct terms_record terms,
                 struct error *error);
/* 1 if they ask that any use wake it; its next run is then long enough to answer. Otherwise 0. */
int terms_prepare_wake(const struct sandbox *sandbox, struct error *error);
/* After its state may have changed. */
void terms_follow(const struct sandbox *sandbox);
/* Acts on what is due, from now until the core stops. */
void terms_enforce(struct core *core);
