/* Rolling checkpoints: taken at intervals while a sandbox runs, and deleted as newer ones come. */
#pragma once

#include "base/json.h"
#include "base/macro.h"

#define ROLLING_INTERVAL_DEFAULT_S 600
#define ROLLING_KEEP_DEFAULT 6
#define ROLLING_KEEP_MAX 50

struct sandbox;

struct rolling {
    uint32_t interval_s; /* 0 if it takes none */
    uint32_t keep;
};

struct rolling rolling_of(const struct sandbox *sandbox);

/* The rest is for the core. */

/* As a record holds it, with intervals that start now. NULL if it takes none. */
json_t *rolling_to_stored(const struct rolling *rolling);
void rolling_init(struct sandbox *sandbox);
/* For when its operations have all ended: deletes the surplus, and plans the next. */
void rolling_schedule(struct sandbox *sandbox);
/* For when the record has changed. */
void rolling_restart(struct sandbox *sandbox);
