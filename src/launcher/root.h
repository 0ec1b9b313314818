/*
 * The jail's file system. Sources are named by the server, which is not trusted with root: they are
 * resolved beneath the data directory (our working directory) without following links, and are
 * mounted without devices or setuid. A jail's uid owns none of them, so it gets only what their
 * modes give to everyone; directories that it cannot see keep other users out.
 */
#pragma once

#include "launcher/confine.h"

/* Replaces the root with one that holds only what the request names. */
int root_build(const struct confinement *confinement, uint64_t *largest_writable,
               struct error *error);
