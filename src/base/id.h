/* Random bytes and identifiers. An identifier is a prefix such as "sbx_" and a UUID. */
#pragma once

#include "base/macro.h"

#define ID_SIZE 48
#define ID_DIGITS 32

/* From the kernel's generator; fit for keys. */
void random_fill(void *bytes, size_t size);

/* The UUID is version 7, so identifiers sort by the millisecond in which they were made. */
void id_generate(char id[ID_SIZE], const char *prefix);
bool id_is_valid(const char *text, const char *prefix);
/* The hex digits of its UUID alone, which fit into a host name. */
void id_digits(const char *id, char digits[ID_DIGITS + 1]);
