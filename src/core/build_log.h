/* A build's log: its latest lines, each printable and of bounded length. */
#pragma once

#include "core/build.h"

struct build_log *build_log_new(void);
void build_log_free(struct build_log *log);

/* These tell the watchers. The first takes a guest's bytes, cut anywhere. */
void build_log_output(struct build *build, struct span bytes);
void build_log_say(struct build *build, const char *format, ...) PRINTF(2);
