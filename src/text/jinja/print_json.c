/* Python's json.dumps. */
#include <math.h>
#include <stdio.h>

#include "base/utf8.h"
#include "text/jinja/print.h"
#include "text/jinja/render.h"
#include "text/jinja/sort.h"

static void print_code_unit(render *r, int32_t unit)
{
    char escape[12];
    snprintf(escape, sizeof escape, "\\u%04x", (unsigned)unit);
    render_charge(r, 16);
    render_write_literal(r, escape);
}

static void print_escape(render *r, int32_t code_point)
{
    static const char specials[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *special = code_point < 0x80 ? memchr(specials, code_point, sizeof specials - 1) : NULL;
    if (special) {
        render_write(r, (str_view){(char[]){'\\', letters[special - specials]}, 2});
    } else if (code_point < 0x10000) {
        print_code_unit(r, code_point);
    } else {
        print_code_unit(r, 0xd800 + ((code_point - 0x10000) >> 10));
        print_code_unit(r, 0xdc00 + (code_point & 0x3ff));
    }
}

static NEVER_INLINE void print_string(render *r, str_view text, bool ensure_ascii)
{
    const uint8_t highest_plain = ensure_ascii ? '~' : UINT8_MAX;
    render_charge(r, text.size / 4);
    render_write_literal(r, "\"");
    while (text.size > 0) {
        size_t plain = 0;
        for (; plain < text.size; plain++) {
            const uint8_t byte = (uint8_t)text.data[plain];
            if (byte < ' ' || byte > highest_plain || byte == '"' || byte == '\\')
                break;
        }
        render_write(r, (str_view){text.data, plain});
        text = str_skip(text, plain);
        if (text.size > 0)
            print_escape(r, utf8_next(&text));
    }
    render_write_literal(r, "\"");
}

static void print_constant(render *r, value v)
{
    if (v.kind == VALUE_NONE)
        render_write_literal(r, "null");
    else if (v.kind == VALUE_BOOL)
        render_write_literal(r, v.integer ? "true" : "false");
    else if (v.kind == VALUE_FLOAT && !isfinite(v.real))
        render_write_literal(r, isnan(v.real) ? "NaN" : v.real > 0 ? "Infinity" : "-Infinity");
    else if (value_is_number(v))
        print_repr(r, v);
    else
        value_refuse(r, "make JSON of", v);
}

static void print_key(render *r, value key, const json_style *style)
{
    if (key.kind == VALUE_STRING) {
        print_string(r, value_text(key), style->ensure_ascii);
    } else {
        render_write_literal(r, "\"");
        print_constant(r, key);
        render_write_literal(r, "\"");
    }
    render_write(r, style->key_separator);
}

static void break_line(render *r, const json_style *style, int depth)
{
    if (style->indent.data) {
        render_write_literal(r, "\n");
        render_write_repeated(r, style->indent, depth);
    }
}

static void print_nested(render *r, value v, const json_style *style, int depth);

/* An object if there are `keys`, else an array. */
static void print_members(render *r, const value *keys, const value *items, size_t count, const json_style *style,
                          int depth)
{
    render_write_literal(r, keys ? "{" : "[");
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            render_write(r, style->item_separator);
        break_line(r, style, depth + 1);
        if (keys)
            print_key(r, keys[i], style);
        print_nested(r, items[i], style, depth + 1);
    }
    if (count > 0)
        break_line(r, style, depth);
    render_write_literal(r, keys ? "}" : "]");
}

static void print_nested(render *r, value v, const json_style *style, int depth)
{
    guard_check_stack(&r->guard);
    if (v.kind == VALUE_STRING) {
        print_string(r, value_text(v), style->ensure_ascii);
    } else if (value_is_list_or_tuple(v)) {
        print_members(r, NULL, v.items, v.size, style, depth);
    } else if (v.kind == VALUE_DICT) {
        const value *keys = v.dict->keys, *items = v.dict->values;
        if (style->sort_keys) {
            items = sort_by_keys(r, items, keys, v.dict->count, false);
            keys = sort_by_keys(r, keys, keys, v.dict->count, false);
        }
        print_members(r, keys, items, v.dict->count, style, depth);
    } else {
        print_constant(r, v);
    }
}

void print_json(render *r, value v, const json_style *style)
{
    print_nested(r, v, style, 0);
}
