/* Idle rules and rolling checkpoints, as clients write them. No I/O. */
#pragma once

#include "base/error.h"
#include "core/idle_rules.h"
#include "core/rolling.h"

#define IDLE_STAGES_MAX 100

/* These two return 1 and the rules, or 0 if the body does not speak of them. */
int idle_read_create(json_t *body, struct idle_rules *rules, struct error *error);
int idle_read_update(json_t *body, struct idle_rules *rules, struct error *error);
/* A duration of whole seconds. As in api/common/fields.h. */
int idle_read_seconds(json_t *body, const char *field, uint32_t *seconds, struct error *error);
int idle_read_rolling(json_t *body, struct rolling *rolling, struct error *error);

/* The `auto_lifecycle` that reads as these rules. */
json_t *idle_rules_to_json(const struct idle_rules *rules);
/* As in "600s"; null for 0. */
json_t *idle_seconds_to_json(uint32_t seconds);
