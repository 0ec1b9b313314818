/* Between deltas and sparse files of memory. All of it blocks, and runs on any thread. */
#pragma once

#include "base/error.h"

/*
 * Writes a new delta: the one in `origin` (or -1 for none), with all that is no hole in `changes`
 * laid over it. A VMM wrote `changes`, so nothing about that file is trusted.
 */
int delta_file_write(int delta, int origin, int changes, uint64_t memory_size, struct error *error);
/* Lays the delta over the file `memory`. */
int delta_file_apply(int delta, int memory, uint64_t memory_size, struct error *error);

/*
 * Holes are how a VMM says what has not changed. Fails unless the working directory's file system
 * keeps them to the page; ZFS, for one, does not.
 */
int delta_file_check_holes(struct error *error);
