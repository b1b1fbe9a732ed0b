/* Expressions. The rarer kinds are kept out of line, so that the frame of evaluate, which recurses, stays small. */
#include "text/jinja/interpreter.h"
#include "text/jinja/loop.h"

/* Most operands are leaves, which are not worth a call. */
ALWAYS_INLINE value evaluate_operand(render *r, frame *f, const expression *e)
{
    if (e->kind == EXPRESSION_CONSTANT)
        return e->constant;
    return e->kind == EXPRESSION_VARIABLE ? *frame_slot(f, e->place) : evaluate(r, f, e);
}

static NEVER_INLINE value evaluate_array(render *r, frame *f, const expression *e, value_kind kind)
{
    value *items = heap_values(r, e->operand_count), *next = items;
    for (const expression *operand = e->operands; operand; operand = operand->next)
        *next++ = evaluate_operand(r, f, operand);
    return value_array(kind, items, e->operand_count);
}

static NEVER_INLINE value evaluate_dict(render *r, frame *f, const expression *e)
{
    dict *map = dict_create(r, e->operand_count / 2);
    for (const expression *key = e->operands; key; key = key->next->next) {
        const value name = evaluate(r, f, key);
        dict_set(r, map, name, evaluate(r, f, key->next));
    }
    return value_dict(map);
}

static void add_named(render *r, arguments *given, value name, value argument)
{
    const str_view text = value_expect_string(r, name);
    if (!given->named)
        given->named = dict_create(r, 4);
    if (dict_find(r, given->named, name))
        render_fail(r, "the argument '%.*s' is given twice", STR_ARG(text));
    dict_append(r, given->named, name, argument);
}

/* `*list` and `**dict` */
static NEVER_INLINE void spread_argument(render *r, arguments *given, value argument, argument_style passed)
{
    if (passed == PASSED_AS_DICT) {
        if (argument.kind != VALUE_DICT)
            value_refuse(r, "take named arguments from", argument);
        for (size_t i = 0; i < argument.dict->count; i++)
            add_named(r, given, argument.dict->keys[i], argument.dict->values[i]);
        return;
    }
    const value list = value_list(r, argument);
    given->positional = heap_join(r, given->positional, value_array(VALUE_TUPLE, list.items, list.size));
}

/* The parser has put the plain positional arguments first. */
static arguments evaluate_arguments(render *r, frame *f, const expression *call)
{
    value *in_order = call->operands ? heap_values(r, call->operand_count) : f->slots;
    arguments given = {.positional = value_array(VALUE_TUPLE, in_order, 0)};
    for (const expression *e = call->operands; e; e = e->next) {
        const value argument = evaluate_operand(r, f, e);
        if (e->passed == PASSED_IN_ORDER)
            in_order[given.positional.size++] = argument;
        else if (e->passed == PASSED_BY_NAME)
            add_named(r, &given, value_string(e->keyword), argument);
        else
            spread_argument(r, &given, argument, e->passed);
    }
    r->guard.line = call->line;
    return given;
}

NEVER_INLINE value evaluate_call(render *r, frame *f, const expression *e, value caller)
{
    const value callee = evaluate_operand(r, f, e->subject);
    arguments given = evaluate_arguments(r, f, e);
    if (caller.kind != VALUE_ABSENT)
        add_named(r, &given, value_string(str_from("caller")), caller);
    if (callee.kind == VALUE_FUNCTION)
        return builtin_run(r, callee.function->row, callee.function->self, &given);
    if (callee.kind == VALUE_MACRO)
        return macro_call(r, callee.macro, &given);
    if (callee.kind != VALUE_LOOP)
        value_refuse(r, "call", callee);
    return loop_recurse(r, callee.loop, &given);
}

static NEVER_INLINE value evaluate_filter_or_test(render *r, frame *f, const expression *e)
{
    const value subject = evaluate_operand(r, f, e->subject);
    const arguments given = evaluate_arguments(r, f, e);
    if (!e->builtin)
        builtin_refuse(r, e->kind == EXPRESSION_FILTER ? "filter" : "test", e->name);
    return builtin_run(r, e->builtin, subject, &given);
}

static value evaluate_attribute(render *r, frame *f, const expression *e)
{
    const value object = evaluate_operand(r, f, e->subject);
    if (object.kind == VALUE_NAMESPACE || (object.kind == VALUE_DICT && !e->may_name_dict_method)) {
        const value *found = dict_find(r, object.dict, value_string(e->name));
        return found ? *found : value_undefined(e->name);
    }
    r->guard.line = e->line;
    return access_attribute(r, object, e->name);
}

static value evaluate_item(render *r, frame *f, const expression *e)
{
    const value object = evaluate_operand(r, f, e->subject), key = evaluate_operand(r, f, e->operands);
    r->guard.line = e->line;
    return access_item(r, object, key);
}

static NEVER_INLINE value evaluate_slice(render *r, frame *f, const expression *e)
{
    const value object = evaluate(r, f, e->subject), bounds = evaluate_array(r, f, e, VALUE_TUPLE);
    r->guard.line = e->line;
    return access_slice(r, object, bounds.items[0], bounds.items[1], bounds.items[2]);
}

static value evaluate_arithmetic(render *r, frame *f, const expression *e)
{
    value result = evaluate_operand(r, f, e->subject);
    for (const expression *operand = e->operands; operand; operand = operand->next) {
        const value right = evaluate_operand(r, f, operand);
        r->guard.line = operand->line;
        result = operator_calculate(r, operand->joiner, result, right);
    }
    return result;
}

static bool evaluate_comparison(render *r, frame *f, const expression *e)
{
    value left = evaluate_operand(r, f, e->subject);
    for (const expression *operand = e->operands; operand; operand = operand->next) {
        const value right = evaluate_operand(r, f, operand);
        r->guard.line = operand->line;
        if (!operator_compare(r, operand->joiner, left, right))
            return false;
        left = right;
    }
    return true;
}

static value evaluate_logic(render *r, frame *f, const expression *e)
{
    value result = evaluate_operand(r, f, e->subject);
    for (const expression *operand = e->operands; operand; operand = operand->next) {
        if (value_is_true(result) == (e->kind == EXPRESSION_OR))
            break;
        result = evaluate_operand(r, f, operand);
    }
    return result;
}

value evaluate(render *r, frame *f, const expression *e)
{
    guard_check_stack(&r->guard);
    render_charge(r, 1 + e->operand_count);
    switch (e->kind) {
    case EXPRESSION_CONSTANT:
        return e->constant;
    case EXPRESSION_VARIABLE:
        return *frame_slot(f, e->place);
    case EXPRESSION_LIST:
        return evaluate_array(r, f, e, VALUE_LIST);
    case EXPRESSION_TUPLE:
        return evaluate_array(r, f, e, VALUE_TUPLE);
    case EXPRESSION_DICT:
        return evaluate_dict(r, f, e);
    case EXPRESSION_ATTRIBUTE:
        return evaluate_attribute(r, f, e);
    case EXPRESSION_ITEM:
        return evaluate_item(r, f, e);
    case EXPRESSION_SLICE:
        return evaluate_slice(r, f, e);
    case EXPRESSION_CALL:
        return evaluate_call(r, f, e, (value){0});
    case EXPRESSION_FILTER:
    case EXPRESSION_TEST:
        return evaluate_filter_or_test(r, f, e);
    case EXPRESSION_NOT:
        return value_bool(!value_is_true(evaluate_operand(r, f, e->subject)));
    case EXPRESSION_SIGN:
        return operator_sign(r, e->op, evaluate_operand(r, f, e->subject));
    case EXPRESSION_ARITHMETIC:
        return evaluate_arithmetic(r, f, e);
    case EXPRESSION_COMPARISON:
        return value_bool(evaluate_comparison(r, f, e));
    case EXPRESSION_AND:
    case EXPRESSION_OR:
        return evaluate_logic(r, f, e);
    case EXPRESSION_CONDITIONAL:
        break;
    }
    return evaluate(r, f, evaluate_condition(r, f, e->subject) ? e->operands : e->operands->next);
}

bool evaluate_condition(render *r, frame *f, const expression *e)
{
    const heap_mark mark = heap_mark_now(&r->heap);
    const bool is_true = value_is_true(evaluate(r, f, e));
    heap_release(r, &mark);
    return is_true;
}
