/* Jinja's tests: what follows `is`. */
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

#define KIND(name) (1 << VALUE_##name)

/* Sets of kinds. An undefined value has a length, items and a call, even though using the last fails. */
enum {
    UNDEFINED_KINDS = KIND(UNDEFINED) | KIND(FORBIDDEN),
    SEQUENCE_KINDS = UNDEFINED_KINDS | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLE_KINDS =
        SEQUENCE_KINDS | KIND(DICT_KEYS) | KIND(DICT_VALUES) | KIND(DICT_ITEMS) | KIND(ITERATOR) | KIND(LOOP),
    CALLABLE_KINDS = UNDEFINED_KINDS | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION),
};

static value test_kind(render *r, const builtin_call *call)
{
    (void)r;
    return value_bool(call->variant & (1 << call->self.kind));
}

static value test_boolean_constant(render *r, const builtin_call *call)
{
    (void)r;
    return value_bool(call->self.kind == VALUE_BOOL && call->self.integer == call->variant);
}

static value test_escaped(render *r, const builtin_call *call)
{
    (void)r;
    return value_bool(call->self.is_markup);
}

static value test_comparison(render *r, const builtin_call *call)
{
    return value_bool(operator_compare(r, call->variant, call->self, call->given[0]));
}

static value test_sameas(render *r, const builtin_call *call)
{
    (void)r;
    const value a = call->self, b = call->given[0];
    return value_bool(a.kind == b.kind && !value_is_undefined(a) && a.size == b.size && a.integer == b.integer);
}

static value test_remainder(render *r, const builtin_call *call)
{
    const value divisor = call->given[0].kind == VALUE_ABSENT ? value_integer(2) : call->given[0];
    const value remainder = operator_calculate(r, OPERATOR_MODULO, call->self, divisor);
    return value_bool(value_equal(r, remainder, value_integer(call->variant)));
}

static value test_case(render *r, const builtin_call *call)
{
    return value_bool(string_has_case(r, value_text(value_to_string(r, call->self)), call->variant));
}

static value test_filter_name(render *r, const builtin_call *call)
{
    render_charge(r, 16);
    return value_bool(call->self.kind == VALUE_STRING && builtin_find_filter(value_text(call->self)));
}

static value test_test_name(render *r, const builtin_call *call)
{
    render_charge(r, 16);
    return value_bool(call->self.kind == VALUE_STRING && builtin_find(builtin_tests, value_text(call->self)));
}

#define COMPARISON(name, op)                                                                    \
    {                                                                                           \
        name, test_comparison, .parameters = {"other"}, .required = 1, .variant = OPERATOR_##op \
    }

const builtin builtin_tests[] = {
    {"boolean", test_kind, .variant = KIND(BOOL)},
    {"callable", test_kind, .variant = CALLABLE_KINDS},
    {"defined", test_kind, .variant = ~UNDEFINED_KINDS},
    {"divisibleby", test_remainder, .parameters = {"num"}, .required = 1, .variant = 0},
    {"escaped", .run = test_escaped},
    {"even", test_remainder, .variant = 0},
    {"false", test_boolean_constant, .variant = false},
    {"filter", .run = test_filter_name},
    {"float", test_kind, .variant = KIND(FLOAT)},
    {"integer", test_kind, .variant = KIND(INTEGER)},
    {"iterable", test_kind, .variant = ITERABLE_KINDS},
    {"lower", test_case, .variant = CASE_LOWER},
    {"mapping", test_kind, .variant = KIND(DICT)},
    {"none", test_kind, .variant = KIND(NONE)},
    {"number", test_kind, .variant = KIND(BOOL) | KIND(INTEGER) | KIND(FLOAT)},
    {"odd", test_remainder, .variant = 1},
    {"sameas", test_sameas, .parameters = {"other"}, .required = 1},
    {"sequence", test_kind, .variant = SEQUENCE_KINDS},
    {"string", test_kind, .variant = KIND(STRING)},
    {"test", .run = test_test_name},
    {"true", test_boolean_constant, .variant = true},
    {"undefined", test_kind, .variant = UNDEFINED_KINDS},
    {"upper", test_case, .variant = CASE_UPPER},
    COMPARISON("==", EQUAL),
    COMPARISON("eq", EQUAL),
    COMPARISON("equalto", EQUAL),
    COMPARISON("!=", NOT_EQUAL),
    COMPARISON("ne", NOT_EQUAL),
    COMPARISON("<", LESS),
    COMPARISON("lt", LESS),
    COMPARISON("lessthan", LESS),
    COMPARISON("<=", LESS_OR_EQUAL),
    COMPARISON("le", LESS_OR_EQUAL),
    COMPARISON(">", GREATER),
    COMPARISON("gt", GREATER),
    COMPARISON("greaterthan", GREATER),
    COMPARISON(">=", GREATER_OR_EQUAL),
    COMPARISON("ge", GREATER_OR_EQUAL),
    COMPARISON("in", IN),
    {0},
};
