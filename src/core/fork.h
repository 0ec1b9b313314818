/* A fork's children. Each is created by an operation of its own, and all start or none stays. */
#pragma once

#include "core/sandbox.h"

/* Whether any of them exists. */
bool fork_has_children(struct core *core, const struct operation_record *fork);
/* How many sandboxes its queued forks have yet to make. */
uint32_t fork_expected_children(const struct sandbox *sandbox);
