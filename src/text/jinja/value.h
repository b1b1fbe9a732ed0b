/* What templates compute with: Python's values. All are immutable but namespaces, iterators and loops. */
#pragma once

#include "base/str.h"

typedef enum {
    VALUE_ABSENT,    /* an argument that was not given; templates never see it */
    VALUE_UNDEFINED, /* `text` is the name that was looked for */
    VALUE_FORBIDDEN, /* undefined too: a method that would change a list or a dict */
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INTEGER,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_DICT_KEYS,
    VALUE_DICT_VALUES,
    VALUE_DICT_ITEMS,
    VALUE_RANGE,
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_ITERATOR, /* what filters such as map give: always true, without a length, and good for one pass */
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
} value_kind;

/* Two words, so it travels in registers. */
typedef struct value {
    uint32_t kind : 8;
    uint32_t is_markup : 1; /* a string that went through `safe` or `escape` */
    uint32_t run : 23;      /* for a string, list or tuple that may grow in place; see heap_join */
    uint32_t size;          /* bytes of `text`, or the count of `items` or of a range */
    union {
        int64_t integer; /* also 0 or 1 for a bool */
        double real;
        const char *text;
        const struct value *items;
        struct {
            int32_t start, step;
        } range;
        struct dict *dict;       /* also for a namespace */
        struct value *remaining; /* an iterator's sequence */
        struct loop *loop;
        const struct closure *macro;
        const struct bound_builtin *function;
    };
} value;

typedef struct render render;

static inline value value_none(void)
{
    return (value){.kind = VALUE_NONE};
}

static inline value value_bool(bool truth)
{
    return (value){.kind = VALUE_BOOL, .integer = truth};
}

static inline value value_integer(int64_t integer)
{
    return (value){.kind = VALUE_INTEGER, .integer = integer};
}

static inline value value_float(double real)
{
    return (value){.kind = VALUE_FLOAT, .real = real};
}

/* These three borrow their argument. */
static inline value value_string(str_view text)
{
    return (value){.kind = VALUE_STRING, .size = (uint32_t)text.size, .text = text.data};
}

static inline value value_undefined(str_view name)
{
    return (value){.kind = VALUE_UNDEFINED, .size = (uint32_t)name.size, .text = name.data};
}

static inline value value_array(value_kind kind, const value *items, size_t count)
{
    return (value){.kind = kind, .size = (uint32_t)count, .items = items};
}

static inline str_view value_text(value string)
{
    return (str_view){string.text, string.size};
}

/* `part` lies within `string`. */
static inline value value_substring(value string, str_view part)
{
    string.text = part.data;
    string.size = (uint32_t)part.size;
    return string;
}

static inline bool value_is_undefined(value v)
{
    return v.kind <= VALUE_FORBIDDEN;
}

/* False for an optional argument that is absent or None. */
static inline bool value_is_given(value v)
{
    return v.kind != VALUE_ABSENT && v.kind != VALUE_NONE;
}

static inline bool value_is_integer(value v)
{
    return v.kind == VALUE_BOOL || v.kind == VALUE_INTEGER;
}

static inline bool value_is_number(value v)
{
    return value_is_integer(v) || v.kind == VALUE_FLOAT;
}

static inline double value_real(value number)
{
    return number.kind == VALUE_FLOAT ? number.real : (double)number.integer;
}

static inline bool value_is_list_or_tuple(value v)
{
    return v.kind == VALUE_LIST || v.kind == VALUE_TUPLE;
}

/* A sequence is what sequence_item can read. */
static inline bool value_is_sequence(value v)
{
    return v.kind >= VALUE_LIST && v.kind <= VALUE_RANGE;
}

static inline value sequence_item(value sequence, size_t index)
{
    return sequence.kind == VALUE_RANGE ? value_integer(sequence.range.start + (int64_t)index * sequence.range.step)
                                        : sequence.items[index];
}

bool value_is_true(value v);
bool value_equal(render *r, value a, value b);

/* Python's `<`, or `<=`. */
bool value_precedes(render *r, value a, value b, bool or_equal);
bool value_contains(render *r, value container, value item);
size_t value_length(render *r, value v);

/* The sequence of what a loop over `v` meets. Uses up an iterator. */
value value_iterate(render *r, value v);
value value_list(render *r, value v);

value value_iterator(render *r, value sequence);
value value_pair(render *r, value first, value second);

/* Fails with "cannot `action` ...", naming the type or the undefined variable. */
_Noreturn void value_refuse(render *r, const char *action, value v);
const char *value_type_name(value v);

/* For arguments: each fails if `v` has another type. */
str_view value_expect_string(render *r, value v);
int64_t value_expect_integer(render *r, value v);
int64_t value_integer_or(render *r, value v, int64_t when_absent);
