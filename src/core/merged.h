/*
 * A VMM restores from one whole file of memory: the base's, with a state's delta laid over it. All
 * VMs of one state map the same file, and so share its pages. merged/ is a cache of those files; a
 * VM has a link of its own, so any of them may go at any time.
 */
#pragma once

#include "core/saved.h"

/* These four block, and run on any thread. */

/* Makes the file if need be, and gives it the name `path` too, unless that is NULL. */
int merged_link(const struct saved *saved, const char *path, struct error *error);
void merged_forget(const struct saved *saved);
/* The files are never flushed, so those of an earlier server cannot be trusted. */
int merged_reset(struct error *error);
/* Removes those that no VM uses, to make room. */
void merged_drop_unused(void);

/* These three work in the background. The first is for a state that may well be restored soon. */
void merged_prepare(struct saved *saved);
/* Copies the base in the background, which needs nothing of a state that is still being saved. */
void merged_begin(struct saved *saved);
void merged_trim(struct core *core);
