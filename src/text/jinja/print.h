/* Values as text, byte for byte as Python writes them. The print_* functions append to the output. */
#pragma once

#include "text/jinja/dict.h"

void print_str(render *r, value v);
void print_repr(render *r, value v);

/* What print_str writes, as a string. */
value value_to_string(render *r, value v);

/* The options of json.dumps. */
typedef struct {
    str_view item_separator, key_separator;
    str_view indent; /* `data` is NULL for everything on one line */
    bool ensure_ascii, sort_keys;
} json_style;

void print_json(render *r, value v, const json_style *style);

/* `format % operands`, and `format.format(*positional, **named)`. */
value format_with_percent(render *r, str_view format, value operands);
value format_with_braces(render *r, str_view format, value positional, const dict *named);
