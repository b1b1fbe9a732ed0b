/* Python's operators, and Jinja's rules for attributes and subscripts. */
#pragma once

#include "text/jinja/value.h"

typedef enum {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_POWER,
    OPERATOR_CONCATENATE,
    OPERATOR_EQUAL, /* the comparisons start here */
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_OR_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_OR_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
} operator_kind;

const char *operator_symbol(operator_kind op);

/* Integers have 64 bits; a result that needs more fails. */
value operator_calculate(render *r, operator_kind op, value a, value b);
bool operator_compare(render *r, operator_kind op, value a, value b);

/* `-v` for OPERATOR_SUBTRACT, `+v` for OPERATOR_ADD. */
value operator_sign(render *r, operator_kind op, value v);

/* int(real) */
value operator_truncate(render *r, double real);
_Noreturn void operator_overflow(render *r);

/* `object.name` prefers a method to an item, `object[key]` an item to a method. What is missing is undefined. */
value access_attribute(render *r, value object, str_view name);
value access_item(render *r, value object, value key);

/* `object[start:stop:step]`; a bound that was left out is absent or None. */
value access_slice(render *r, value object, value start, value stop, value step);
