/* To E2B a snapshot is a template. */
#pragma once

#include "api/common/call.h"

/* The core's reference for what E2B calls a template: by id, name or name:tag. Free it. */
char *e2b_template_reference(const struct call *call, const char *name);
bool e2b_snapshot_has_name(const struct call *call, const char *name);
