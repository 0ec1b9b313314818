/* What is done to a sandbox, for each operation and in each state. */
#pragma once

#include "core/run.h"

/* NULL if the operation is not allowed in that state. */
const struct plan *plan_for(const struct sandbox *sandbox, const struct operation *operation,
                            enum sandbox_state state);
/* For what an earlier server left; NULL if the sandbox's own operation deals with that. */
const struct plan *plan_to_recover(enum sandbox_state state);
/* For a VM that has ended by itself. */
const struct plan *plan_to_bury(void);
