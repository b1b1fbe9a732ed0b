/* Makes text from a model or a server safe to write to a terminal. */
#pragma once

#include "base/str.h"

/* Where in an escape sequence the text so far has ended; 0 at the start. */
typedef enum { ESCAPE_NONE, ESCAPE_BEGUN, ESCAPE_PARAMETERS, ESCAPE_STRING } escape_state;

/* Appends `text` without escape sequences and control characters, but for newlines and tabs. A sequence may span
 * calls; a character may not. */
void terminal_text_append(strbuf *out, str_view text, escape_state *state);
