/* In E2B's words a template's id is its name, and each of its releases is a build that is ready. */
#pragma once

#include "api/common/call.h"
#include "core/build.h"

/* The UUID of the last build that led to it. */
const char *e2b_build_id(const struct release *release);
const char *e2b_build_status(enum build_state state);
/* A new reference by digest for NAME:BUILD_ID, or NULL for anything else. */
char *e2b_resolve_build_tag(const struct call *call, const char *reference);
