#include "text/jinja/value.h"

#include "text/jinja/dict.h"
#include "text/jinja/operators.h"
#include "text/jinja/render.h"
#include "text/jinja/strings.h"

const char *value_type_name(value v)
{
    static const char *const names[] = {
        [VALUE_ABSENT] = "nothing",
        [VALUE_UNDEFINED] = "an undefined value",
        [VALUE_FORBIDDEN] = "an undefined value",
        [VALUE_NONE] = "None",
        [VALUE_BOOL] = "a boolean",
        [VALUE_INTEGER] = "an integer",
        [VALUE_FLOAT] = "a float",
        [VALUE_STRING] = "a string",
        [VALUE_LIST] = "a list",
        [VALUE_TUPLE] = "a tuple",
        [VALUE_DICT_KEYS] = "a dict's keys",
        [VALUE_DICT_VALUES] = "a dict's values",
        [VALUE_DICT_ITEMS] = "a dict's items",
        [VALUE_RANGE] = "a range",
        [VALUE_DICT] = "a dict",
        [VALUE_NAMESPACE] = "a namespace",
        [VALUE_ITERATOR] = "an iterator",
        [VALUE_LOOP] = "a loop",
        [VALUE_MACRO] = "a macro",
        [VALUE_FUNCTION] = "a function",
    };
    return names[v.kind];
}

void value_refuse(render *r, const char *action, value v)
{
    if (v.kind == VALUE_FORBIDDEN)
        render_fail(r, "'%.*s' is not allowed: templates cannot change lists or dicts", STR_ARG(value_text(v)));
    if (v.kind == VALUE_UNDEFINED && v.size > 0)
        render_fail(r, "cannot %s '%.*s', which is undefined", action, STR_ARG(value_text(v)));
    render_fail(r, "cannot %s %s", action, value_type_name(v));
}

str_view value_expect_string(render *r, value v)
{
    if (v.kind != VALUE_STRING)
        value_refuse(r, "take a string from", v);
    return value_text(v);
}

int64_t value_expect_integer(render *r, value v)
{
    if (!value_is_integer(v))
        value_refuse(r, "take an integer from", v);
    return v.integer;
}

int64_t value_integer_or(render *r, value v, int64_t when_absent)
{
    return v.kind == VALUE_ABSENT ? when_absent : value_expect_integer(r, v);
}

bool value_is_true(value v)
{
    if (value_is_integer(v))
        return v.integer != 0;
    if (v.kind <= VALUE_NONE)
        return false;
    if (v.kind == VALUE_FLOAT)
        return v.real != 0;
    if (v.kind == VALUE_DICT)
        return v.dict->count > 0;
    return v.kind == VALUE_STRING || value_is_sequence(v) ? v.size > 0 : true;
}

/* A double cannot hold every integer. */
static long double exact(value number)
{
    return number.kind == VALUE_FLOAT ? (long double)number.real : (long double)number.integer;
}

/* How many items two sequences share at their start. */
static size_t count_equal_items(render *r, value a, value b)
{
    guard_check_stack(&r->guard);
    size_t count = 0;
    while (count < MIN_OF(a.size, b.size) && value_equal(r, sequence_item(a, count), sequence_item(b, count)))
        count++;
    return count;
}

static bool dicts_equal(render *r, const dict *a, const dict *b)
{
    guard_check_stack(&r->guard);
    if (a == b || a->count != b->count)
        return a == b;
    for (size_t i = 0; i < a->count; i++) {
        const value *other = dict_find(r, b, a->keys[i]);
        if (!other || !value_equal(r, a->values[i], *other))
            return false;
    }
    return true;
}

bool value_equal(render *r, value a, value b)
{
    render_charge(r, 1);
    if (a.kind == VALUE_STRING) {
        if (b.kind != VALUE_STRING || a.size != b.size)
            return false;
        render_charge_bytes(r, a.size);
        return memcmp(a.text, b.text, a.size) == 0;
    }
    if (value_is_number(a) && value_is_number(b))
        return value_is_integer(a) && value_is_integer(b) ? a.integer == b.integer : exact(a) == exact(b);
    if (a.kind != b.kind || a.kind <= VALUE_NONE)
        return a.kind == b.kind || (value_is_undefined(a) && value_is_undefined(b));
    if (value_is_sequence(a))
        return a.size == b.size && count_equal_items(r, a, b) == a.size;
    return a.kind == VALUE_DICT ? dicts_equal(r, a.dict, b.dict) : a.dict == b.dict;
}

bool value_precedes(render *r, value a, value b, bool or_equal)
{
    render_charge(r, 1);
    if (value_is_integer(a) && value_is_integer(b))
        return or_equal ? a.integer <= b.integer : a.integer < b.integer;
    if (value_is_number(a) && value_is_number(b))
        return or_equal ? exact(a) <= exact(b) : exact(a) < exact(b);
    if (a.kind == VALUE_STRING && b.kind == VALUE_STRING) {
        render_charge_bytes(r, MIN_OF(a.size, b.size));
        return str_compare(value_text(a), value_text(b)) < or_equal;
    }
    if (a.kind == b.kind && value_is_list_or_tuple(a)) {
        const size_t shared = count_equal_items(r, a, b);
        if (shared < MIN_OF(a.size, b.size))
            return value_precedes(r, a.items[shared], b.items[shared], or_equal);
        return a.size < b.size + or_equal;
    }
    if (value_is_undefined(a) || value_is_undefined(b))
        value_refuse(r, "compare", value_is_undefined(a) ? a : b);
    render_fail(r, "cannot compare %s with %s", value_type_name(a), value_type_name(b));
}

bool value_contains(render *r, value container, value item)
{
    if (container.kind == VALUE_STRING)
        return string_find(r, value_text(container), value_expect_string(r, item)) != SIZE_MAX;
    if (container.kind == VALUE_DICT)
        return dict_find(r, container.dict, item) != NULL;
    const value sequence = value_iterate(r, container);
    for (size_t i = 0; i < sequence.size; i++)
        if (value_equal(r, sequence_item(sequence, i), item))
            return true;
    return false;
}

size_t value_length(render *r, value v)
{
    if (value_is_sequence(v))
        return v.size;
    if (v.kind == VALUE_STRING)
        return string_length(r, value_text(v));
    if (v.kind == VALUE_DICT)
        return v.dict->count;
    if (!value_is_undefined(v))
        value_refuse(r, "take the length of", v);
    return 0;
}

value value_iterate(render *r, value v)
{
    if (value_is_sequence(v))
        return v;
    if (v.kind == VALUE_DICT)
        return value_array(VALUE_DICT_KEYS, v.dict->keys, v.dict->count);
    if (v.kind == VALUE_STRING)
        return string_characters(r, value_text(v));
    if (v.kind == VALUE_ITERATOR) {
        const value rest = *v.remaining;
        v.remaining->size = 0;
        return rest;
    }
    if (!value_is_undefined(v))
        value_refuse(r, "loop over", v);
    return value_array(VALUE_LIST, heap_values(r, 0), 0);
}

value value_list(render *r, value v)
{
    const value sequence = value_iterate(r, v);
    if (sequence.kind == VALUE_RANGE)
        return access_slice(r, sequence, value_none(), value_none(), value_none());
    return sequence.kind == VALUE_LIST ? sequence : value_array(VALUE_LIST, sequence.items, sequence.size);
}

value value_iterator(render *r, value sequence)
{
    value *remaining = heap_values(r, 1);
    *remaining = sequence;
    return (value){.kind = VALUE_ITERATOR, .remaining = remaining};
}

value value_pair(render *r, value first, value second)
{
    value *items = heap_values(r, 2);
    items[0] = first;
    items[1] = second;
    return value_array(VALUE_TUPLE, items, 2);
}
