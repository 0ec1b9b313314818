/* What a sandbox does by itself: its idle rules and its rolling checkpoints. */
#pragma once

#include "core/sandbox.h"

/* Adds the members that tell of them to a sandbox's JSON. */
void automation_describe(const struct sandbox *sandbox, json_t *description);
