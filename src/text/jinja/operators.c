#include "text/jinja/operators.h"

#include <math.h>

#include "text/jinja/print.h"
#include "text/jinja/render.h"
#include "text/jinja/strings.h"

const char *operator_symbol(operator_kind op)
{
    static const char *const symbols[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                          "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
    return symbols[op];
}

void operator_overflow(render *r)
{
    guard_fail(&r->guard, BURRO_TOO_LARGE, "a number is too large: integers and floats have 64 bits");
}

value operator_truncate(render *r, double real)
{
    if (!(real >= -0x1p63 && real < 0x1p63))
        operator_overflow(r);
    return value_integer((int64_t)real);
}

static int64_t multiply(render *r, int64_t a, int64_t b)
{
    if (MULTIPLY_OVERFLOWS(a, b, &a))
        operator_overflow(r);
    return a;
}

static int64_t integer_power(render *r, int64_t base, int64_t exponent)
{
    int64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        render_charge(r, 1);
        if (exponent % 2)
            result = multiply(r, result, base);
        if (exponent > 1)
            base = multiply(r, base, base);
    }
    return result;
}

static int64_t calculate_integers(render *r, operator_kind op, int64_t a, int64_t b)
{
    if (op == OPERATOR_ADD || op == OPERATOR_SUBTRACT) {
        if (op == OPERATOR_ADD ? ADD_OVERFLOWS(a, b, &a) : __builtin_sub_overflow(a, b, &a))
            operator_overflow(r);
        return a;
    }
    if (op == OPERATOR_MULTIPLY)
        return multiply(r, a, b);
    if (op == OPERATOR_POWER)
        return integer_power(r, a, b);
    if (b == 0)
        render_fail(r, "division by zero");
    if (b == -1) /* the one divisor for which C's division can overflow */
        return op == OPERATOR_MODULO ? 0 : multiply(r, a, b);
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return op == OPERATOR_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
}

static double float_power(render *r, double base, double exponent)
{
    const double result = pow(base, exponent);
    if (!isfinite(result) && isfinite(base) && isfinite(exponent))
        render_fail(r, "the power is not a finite real number");
    return result;
}

static double calculate_floats(render *r, operator_kind op, double a, double b)
{
    if (op == OPERATOR_ADD || op == OPERATOR_SUBTRACT)
        return op == OPERATOR_ADD ? a + b : a - b;
    if (op == OPERATOR_MULTIPLY)
        return a * b;
    render_charge(r, 32);
    if (op == OPERATOR_POWER)
        return float_power(r, a, b);
    if (b == 0)
        render_fail(r, "division by zero");
    if (op == OPERATOR_DIVIDE)
        return a / b;
    const double remainder = fmod(a, b);
    const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    if (op == OPERATOR_MODULO)
        return rounded_up ? remainder + b : copysign(remainder, b);
    return copysign(round((a - remainder) / b - rounded_up), a / b);
}

static bool can_join(value v)
{
    return v.kind == VALUE_STRING || value_is_list_or_tuple(v);
}

static value repeat(render *r, value piece, int64_t count)
{
    const size_t piece_bytes = piece.size * (piece.kind == VALUE_STRING ? 1 : sizeof(value));
    /* Clamped so that the product cannot overflow, yet is still refused by the heap. */
    const size_t copies = (size_t)MIN_OF(MAX_OF(count, 0), LIMIT_TEMPLATE_MEMORY_BYTES + 1);
    const size_t total = piece_bytes * copies;
    char *bytes = heap_allocate(r, total);
    memcpy(bytes, piece.text, MIN_OF(piece_bytes, total));
    for (size_t filled = piece_bytes; filled < total; filled *= 2)
        memcpy(bytes + filled, bytes, MIN_OF(filled, total - filled));
    return (value){
        .kind = piece.kind, .is_markup = piece.is_markup, .size = (uint32_t)(piece.size * copies), .text = bytes};
}

static value concatenate(render *r, value a, value b)
{
    value joined = heap_join(r, value_to_string(r, a), value_to_string(r, b));
    joined.is_markup = false;
    return joined;
}

value operator_calculate(render *r, operator_kind op, value a, value b)
{
    if (op == OPERATOR_ADD && a.kind == b.kind && can_join(a))
        return a.is_markup || b.is_markup ? heap_join(r, string_escape(r, a), string_escape(r, b)) : heap_join(r, a, b);
    if (op == OPERATOR_CONCATENATE)
        return concatenate(r, a, b);
    if (value_is_integer(a) && value_is_integer(b) && op != OPERATOR_DIVIDE && (op != OPERATOR_POWER || b.integer >= 0))
        return value_integer(calculate_integers(r, op, a.integer, b.integer));
    if (value_is_number(a) && value_is_number(b))
        return value_float(calculate_floats(r, op, value_real(a), value_real(b)));
    if (op == OPERATOR_MULTIPLY && can_join(a) && value_is_integer(b))
        return repeat(r, a, b.integer);
    if (op == OPERATOR_MULTIPLY && can_join(b) && value_is_integer(a))
        return repeat(r, b, a.integer);
    if (op == OPERATOR_MODULO && a.kind == VALUE_STRING)
        return format_with_percent(r, value_text(a), b);
    if (value_is_undefined(a) || value_is_undefined(b))
        value_refuse(r, op == OPERATOR_ADD ? "add" : "calculate with", value_is_undefined(a) ? a : b);
    render_fail(r, "cannot apply %s to %s and %s", operator_symbol(op), value_type_name(a), value_type_name(b));
}

bool operator_compare(render *r, operator_kind op, value a, value b)
{
    if (op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL)
        return value_equal(r, a, b) == (op == OPERATOR_EQUAL);
    if (op == OPERATOR_LESS || op == OPERATOR_LESS_OR_EQUAL)
        return value_precedes(r, a, b, op == OPERATOR_LESS_OR_EQUAL);
    if (op == OPERATOR_GREATER || op == OPERATOR_GREATER_OR_EQUAL)
        return value_precedes(r, b, a, op == OPERATOR_GREATER_OR_EQUAL);
    return value_contains(r, b, a) == (op == OPERATOR_IN);
}

value operator_sign(render *r, operator_kind op, value v)
{
    if (!value_is_number(v))
        value_refuse(r, "put a sign before", v);
    return operator_calculate(r, OPERATOR_MULTIPLY, v, value_integer(op == OPERATOR_ADD ? 1 : -1));
}
