/*
 * Cursors: a position in a collection, wrapped so that it is opaque and cannot be mistaken for one
 * of another collection. They carry no authority, so they are checksummed but not signed.
 */
#pragma once

#include "base/macro.h"

#define CURSOR_POSITION_SIZE 256

/* `position` is not empty and fits CURSOR_POSITION_SIZE. The caller frees the result. */
char *cursor_encode(const char *collection, const char *position);
MUST_CHECK bool cursor_decode(const char *collection, const char *cursor,
                              char position[CURSOR_POSITION_SIZE]);
