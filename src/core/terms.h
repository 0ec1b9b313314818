/*
 * A sandbox's terms: how long it runs whether used or not, what becomes of it then, and who may
 * reach its ports. One that has none runs without end, and its ports are private.
 */
#pragma once

#include "core/sandbox.h"
#include "store/terms.h"

/* 1 if it has terms. If not, 0 and terms that allow nothing. */
int terms_get(const struct sandbox *sandbox, struct terms_record *terms, struct error *error);
/* Stores `terms`, with a time that starts now and lasts for their `length_ms`. */
int terms_start(const struct sandbox *sandbox, struct terms_record *terms, struct error *error);

/* For the core: acts on times that are up, from now until it stops. */
void terms_enforce(struct core *core);
