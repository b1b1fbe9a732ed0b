/* Expressions, from the tightest binding to the loosest. */
#include "text/jinja/parser.h"

static expression *new_constant(parser *p, value constant)
{
    expression *e = parser_new_expression(p, EXPRESSION_CONSTANT, NULL);
    e->constant = constant;
    return e;
}

static bool is_string(const jinja_token *token)
{
    return token->kind == TOKEN_LITERAL && token->literal.kind == VALUE_STRING;
}

/* Strings that follow each other are one. */
static expression *parse_literal(parser *p)
{
    expression *e = new_constant(p, p->token->literal);
    const jinja_token *first = p->token++;
    if (!is_string(first) || !is_string(p->token))
        return e;
    for (; is_string(p->token); p->token++)
        e->constant.size += p->token->literal.size;
    char *end = arena_allocate(p->memory, e->constant.size);
    e->constant.text = end;
    for (const jinja_token *piece = first; piece < p->token; end += (piece++)->literal.size)
        memcpy(end, piece->literal.text, piece->literal.size);
    return e;
}

static expression *parse_name(parser *p)
{
    if (parser_accept(p, "true") || parser_accept(p, "True"))
        return new_constant(p, value_bool(true));
    if (parser_accept(p, "false") || parser_accept(p, "False"))
        return new_constant(p, value_bool(false));
    if (parser_accept(p, "none") || parser_accept(p, "None"))
        return new_constant(p, value_none());
    for (size_t i = 0; i < IMPLICIT_COUNT; i++)
        p->mentions[i] += parser_sees(p, parser_implicit_names[i]);
    expression *e = parser_new_variable(p, p->token->text);
    p->token++;
    return e;
}

/* Passes the comma before each item but the first. False once it has passed `closer`, which a comma may precede. */
static bool list_continues(parser *p, const expression *list, const char *closer)
{
    if (list->operand_count > 0 && !parser_accept(p, ",")) {
        parser_expect(p, closer);
        return false;
    }
    return !parser_accept(p, closer);
}

static expression *parse_collection(parser *p, expression_kind kind, const char *closer)
{
    expression *e = parser_new_expression(p, kind, NULL), **tail = &e->operands;
    while (list_continues(p, e, closer)) {
        tail = parser_add_operand(e, tail, parse_expression(p));
        if (kind == EXPRESSION_DICT) {
            parser_expect(p, ":");
            tail = parser_add_operand(e, tail, parse_expression(p));
        }
    }
    return e;
}

static expression *parse_primary(parser *p)
{
    if (p->token->kind == TOKEN_NAME)
        return parse_name(p);
    if (p->token->kind == TOKEN_LITERAL)
        return parse_literal(p);
    if (parser_accept(p, "["))
        return parse_collection(p, EXPRESSION_LIST, "]");
    if (parser_accept(p, "{"))
        return parse_collection(p, EXPRESSION_DICT, "}");
    if (!parser_accept(p, "("))
        parser_refuse(p, "an expression");
    expression *e =
        parser_sees(p, ")") ? parser_new_expression(p, EXPRESSION_TUPLE, NULL) : parse_bare_tuple(p, parse_expression);
    parser_expect(p, ")");
    return e;
}

/* After the opening parenthesis. */
static expression *parse_arguments(parser *p, expression *call)
{
    expression **tail = &call->operands;
    for (bool has_named = false; list_continues(p, call, ")");) {
        argument_style passed = parser_accept(p, "*")    ? PASSED_AS_LIST
                                : parser_accept(p, "**") ? PASSED_AS_DICT
                                                         : PASSED_IN_ORDER;
        const str_view keyword = p->token->text;
        if (passed == PASSED_IN_ORDER && p->token->kind == TOKEN_NAME && str_is(p->token[1].text, "=")) {
            passed = PASSED_BY_NAME;
            p->token += 2;
        }
        if (passed == PASSED_IN_ORDER && has_named)
            parser_refuse(p, "a named argument");
        has_named |= passed != PASSED_IN_ORDER;
        expression *argument = parse_expression(p);
        argument->passed = passed;
        argument->keyword = keyword;
        tail = parser_add_operand(call, tail, argument);
    }
    return call;
}

static expression *parse_slice_bound(parser *p)
{
    return parser_sees(p, ":") || parser_sees(p, "]") ? new_constant(p, value_none()) : parse_expression(p);
}

/* After the opening bracket. */
static expression *parse_subscript(parser *p, expression *subject)
{
    expression *e = parser_new_expression(p, EXPRESSION_ITEM, subject);
    expression *first = parser_sees(p, ":") ? parse_slice_bound(p) : parse_bare_tuple(p, parse_expression);
    expression **tail = parser_add_operand(e, &e->operands, first);
    if (parser_accept(p, ":")) {
        e->kind = EXPRESSION_SLICE;
        tail = parser_add_operand(e, tail, parse_slice_bound(p));
        parser_add_operand(e, tail, parser_accept(p, ":") ? parse_slice_bound(p) : new_constant(p, value_none()));
    }
    parser_expect(p, "]");
    return e;
}

/* After the dot. */
static expression *parse_attribute(parser *p, expression *subject)
{
    expression *e = parser_new_expression(p, EXPRESSION_ATTRIBUTE, subject);
    if (p->token->literal.kind == VALUE_INTEGER) {
        e->kind = EXPRESSION_ITEM;
        parser_add_operand(e, &e->operands, parse_literal(p));
    } else {
        e->name = parser_expect_name(p);
        e->may_name_dict_method = builtin_find(builtin_dict_methods, e->name) != NULL;
    }
    return e;
}

static expression *parse_postfixes(parser *p, expression *e)
{
    for (;;) {
        if (parser_accept(p, "."))
            e = parse_attribute(p, e);
        else if (parser_accept(p, "["))
            e = parse_subscript(p, e);
        else if (parser_accept(p, "("))
            e = parse_arguments(p, parser_new_expression(p, EXPRESSION_CALL, e));
        else
            return e;
    }
}

static expression *parse_signed(parser *p)
{
    guard_check_stack(p->guard);
    if (!parser_sees(p, "-") && !parser_sees(p, "+"))
        return parse_postfixes(p, parse_primary(p));
    expression *e = parser_new_expression(p, EXPRESSION_SIGN, NULL);
    e->op = parser_sees(p, "-") ? OPERATOR_SUBTRACT : OPERATOR_ADD;
    p->token++;
    e->subject = parse_signed(p);
    return e;
}

expression *parse_filter(parser *p, expression *subject)
{
    expression *e = parser_new_expression(p, EXPRESSION_FILTER, subject);
    e->name = parser_expect_name(p);
    e->builtin = builtin_find_filter(e->name);
    return parser_accept(p, "(") ? parse_arguments(p, e) : e;
}

/* A test's one argument needs no parentheses: `x is divisibleby 3`. */
static bool sees_test_argument(const parser *p)
{
    if (p->token->kind == TOKEN_NAME)
        return !parser_sees(p, "else") && !parser_sees(p, "or") && !parser_sees(p, "and");
    return p->token->kind == TOKEN_LITERAL || parser_sees(p, "[") || parser_sees(p, "{");
}

static expression *parse_test(parser *p, expression *subject)
{
    const bool is_negated = parser_accept(p, "not");
    expression *e = parser_new_expression(p, EXPRESSION_TEST, subject);
    e->name = parser_expect_name(p);
    e->builtin = builtin_find(builtin_tests, e->name);
    if (parser_accept(p, "("))
        parse_arguments(p, e);
    else if (sees_test_argument(p))
        parser_add_operand(e, &e->operands, parse_signed(p));
    return is_negated ? parser_new_expression(p, EXPRESSION_NOT, e) : e;
}

static expression *parse_filtered(parser *p)
{
    for (expression *e = parse_signed(p);;) {
        if (parser_accept(p, "|"))
            e = parse_filter(p, e);
        else if (parser_accept(p, "is"))
            e = parse_test(p, e);
        else if (parser_accept(p, "("))
            e = parse_arguments(p, parser_new_expression(p, EXPRESSION_CALL, e));
        else
            return e;
    }
}

/* Unlike in Python, ** groups from the left like the rest. */
static const struct {
    operator_kind first, last;
} precedence_levels[] = {
    {OPERATOR_EQUAL, OPERATOR_NOT_IN},
    {OPERATOR_ADD, OPERATOR_SUBTRACT},
    {OPERATOR_CONCATENATE, OPERATOR_CONCATENATE},
    {OPERATOR_MULTIPLY, OPERATOR_MODULO},
    {OPERATOR_POWER, OPERATOR_POWER},
};

static bool accept_operator(parser *p, size_t level, operator_kind *op)
{
    for (*op = precedence_levels[level].first; *op <= precedence_levels[level].last; (*op)++) {
        if (parser_accept(p, operator_symbol(*op)))
            return true;
        if (*op == OPERATOR_NOT_IN && parser_sees(p, "not") && str_is(p->token[1].text, "in")) {
            p->token += 2;
            return true;
        }
    }
    return false;
}

/* A chain is one node, so that a long one takes no stack. */
static expression *parse_operators(parser *p, size_t level)
{
    if (level == COUNT_OF(precedence_levels))
        return parse_filtered(p);
    expression *e = parse_operators(p, level + 1), **tail = NULL;
    for (operator_kind op; accept_operator(p, level, &op);) {
        if (!tail) {
            e = parser_new_expression(p, op >= OPERATOR_EQUAL ? EXPRESSION_COMPARISON : EXPRESSION_ARITHMETIC, e);
            tail = &e->operands;
        }
        expression *operand = parse_operators(p, level + 1);
        operand->joiner = op;
        tail = parser_add_operand(e, tail, operand);
    }
    return e;
}

static expression *parse_not(parser *p)
{
    guard_check_stack(p->guard);
    return parser_accept(p, "not") ? parser_new_expression(p, EXPRESSION_NOT, parse_not(p)) : parse_operators(p, 0);
}

static expression *parse_logic(parser *p, expression_kind kind, const char *word, expression *(*parse_part)(parser *))
{
    expression *e = parse_part(p);
    if (!parser_sees(p, word))
        return e;
    e = parser_new_expression(p, kind, e);
    for (expression **tail = &e->operands; parser_accept(p, word);)
        tail = parser_add_operand(e, tail, parse_part(p));
    return e;
}

static expression *parse_and(parser *p)
{
    return parse_logic(p, EXPRESSION_AND, "and", parse_not);
}

expression *parse_unconditional(parser *p)
{
    return parse_logic(p, EXPRESSION_OR, "or", parse_and);
}

expression *parse_expression(parser *p)
{
    expression *e = parse_unconditional(p);
    while (parser_accept(p, "if")) {
        expression *choice = parser_new_expression(p, EXPRESSION_CONDITIONAL, parse_unconditional(p));
        expression *otherwise =
            parser_accept(p, "else") ? parse_expression(p) : new_constant(p, value_undefined(str_from("")));
        parser_add_operand(choice, parser_add_operand(choice, &choice->operands, e), otherwise);
        e = choice;
    }
    return e;
}

static bool sees_tuple_end(const parser *p)
{
    return p->token->kind == TOKEN_OUTPUT_CLOSE || p->token->kind == TOKEN_TAG_CLOSE || parser_sees(p, ")");
}

expression *parse_bare_tuple(parser *p, expression *(*parse_item)(parser *))
{
    expression *first = parse_item(p);
    if (!parser_sees(p, ","))
        return first;
    expression *tuple = parser_new_expression(p, EXPRESSION_TUPLE, NULL);
    expression **tail = parser_add_operand(tuple, &tuple->operands, first);
    while (parser_accept(p, ",") && !sees_tuple_end(p))
        tail = parser_add_operand(tuple, tail, parse_item(p));
    return tuple;
}
