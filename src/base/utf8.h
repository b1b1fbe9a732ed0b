/* UTF-8 that may be broken: what models generate and what files claim. */
#pragma once

#include "base/str.h"

enum { UTF8_MAX_BYTES = 4, UTF8_REPLACEMENT = 0xfffd };

/* Takes one character off a non-empty `text`. A byte that starts none gives UTF8_REPLACEMENT. */
int32_t utf8_next(str_view *text);
size_t utf8_encode(int32_t code_point, char *out);

/* C0, DEL and C1: the characters that can command a terminal. */
bool utf8_is_control(int32_t code_point);

/* The size of the longest start of `text` that is valid UTF-8. */
size_t utf8_valid_size(str_view text);

/* Appends `text` with each broken byte replaced by U+FFFD. */
void utf8_append_repaired(strbuf *out, str_view text);

/* The number of bytes at the end of `text` that begin a character but do not finish it. */
size_t utf8_unfinished_size(str_view text);

str_view utf8_skip_bom(str_view text);
