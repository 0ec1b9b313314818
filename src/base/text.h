/* Checked operations on NUL-terminated text. */
#pragma once

#include "base/span.h"

/* What some editors put at the start of a file. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool text_equal(const char *a, const char *b);
/* What follows `prefix` in `text`, or NULL when `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* Both always terminate `to`, and return false when the text had to be cut. */
bool text_copy(char *to, size_t size, const char *text);
bool text_format(char *to, size_t size, const char *format, ...) PRINTF(3);

/* Decimal digits only: no sign, no white space, nothing above `max`. */
MUST_CHECK bool text_parse_number(struct span digits, uint64_t max, uint64_t *value);

/* The value of a hexadecimal digit, or -1. */
int text_hex_digit(uint8_t byte);
/* Writes 2 * bytes.length lower-case digits and a NUL. */
void text_hex(char *to, struct span bytes);

/* ASCII letters only. Returns `text`. */
char *text_make_lower(char *text);

bool text_is_utf8(struct span bytes);
/* Replaces each byte that is not part of valid UTF-8 with '?'. */
void text_make_utf8(char *text);
/* The same, and control characters too: for a stranger's text in a log or on a terminal. */
void text_make_printable(char *text);
