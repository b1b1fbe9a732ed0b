#include "cli/terminal_text.h"

#include "base/utf8.h"

enum { ESC = 0x1b };

/* The grammar is ECMA-48's. Safety does not rest on it, since no control character is ever passed on. */
static escape_state after_printable(escape_state state, int32_t character)
{
    if (state == ESCAPE_BEGUN && character == '[')
        return ESCAPE_PARAMETERS;
    if (state == ESCAPE_BEGUN && character < 0x80 && strchr("]PX^_", character))
        return ESCAPE_STRING;
    const bool goes_on = state == ESCAPE_STRING || (state == ESCAPE_PARAMETERS && character < '@') ||
                         (state == ESCAPE_BEGUN && character < '0');
    return goes_on ? state : ESCAPE_NONE;
}

void terminal_text_append(strbuf *out, str_view text, escape_state *state)
{
    while (text.size > 0) {
        const int32_t character = utf8_next(&text);
        bool shown = *state == ESCAPE_NONE;
        if (utf8_is_control(character)) {
            /* Any control character ends a sequence, so one that is left open hides no more than its line. */
            *state = character == ESC ? ESCAPE_BEGUN : ESCAPE_NONE;
            shown = character == '\n' || character == '\t';
        } else {
            *state = after_printable(*state, character);
        }
        char bytes[UTF8_MAX_BYTES];
        if (shown)
            strbuf_append(out, (str_view){bytes, utf8_encode(character, bytes)});
    }
}
