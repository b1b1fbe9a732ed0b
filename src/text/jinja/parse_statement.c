/* Text, outputs and tags. Each parse_* function for a tag starts after its name and stops before its last %}. */
#include "text/jinja/parser.h"

static statement *parse_statements(parser *p);

static statement *new_statement(parser *p, statement_kind kind)
{
    statement *s = arena_allocate(p->memory, sizeof *s);
    s->kind = kind;
    s->line = p->guard->line = p->token->line;
    return s;
}

static void expect_token(parser *p, jinja_token_kind kind, const char *description)
{
    if (p->token->kind != kind)
        parser_refuse(p, description);
    p->token++;
}

/* From the end of an opening tag to the name of the tag that ends or divides the block. */
static statement *parse_body(parser *p, bool is_in_loop)
{
    parser_accept(p, ":");
    expect_token(p, TOKEN_TAG_CLOSE, "'%}'");
    if (++p->block_depth > LIMIT_TEMPLATE_BLOCK_DEPTH)
        guard_fail(p->guard, BURRO_TOO_LARGE, "tags are nested more than %d deep", LIMIT_TEMPLATE_BLOCK_DEPTH);
    const bool was_in_loop = p->is_in_loop;
    p->is_in_loop = is_in_loop;
    statement *body = parse_statements(p);
    p->is_in_loop = was_in_loop;
    p->block_depth--;
    return body;
}

static expression *parse_variable(parser *p)
{
    return parser_new_variable(p, parser_expect_name(p));
}

/* A variable, or targets in parentheses. */
static expression *parse_target(parser *p)
{
    guard_check_stack(p->guard);
    if (!parser_accept(p, "("))
        return parse_variable(p);
    expression *target = parse_bare_tuple(p, parse_target);
    parser_expect(p, ")");
    return target;
}

/* `set` can also assign to an attribute of a namespace. */
static expression *parse_set_target(parser *p)
{
    expression *target = parse_target(p);
    if (target->kind == EXPRESSION_VARIABLE && parser_accept(p, ".")) {
        target = parser_new_expression(p, EXPRESSION_ATTRIBUTE, target);
        target->name = parser_expect_name(p);
    }
    return target;
}

static void parse_if(parser *p, statement *s)
{
    for (;; s = s->otherwise.statements) {
        s->source = parse_bare_tuple(p, parse_unconditional);
        s->body.statements = parse_body(p, p->is_in_loop);
        if (!parser_accept(p, "elif"))
            break;
        s->otherwise.statements = new_statement(p, STATEMENT_IF);
    }
    if (parser_accept(p, "else"))
        s->otherwise.statements = parse_body(p, p->is_in_loop);
    parser_expect(p, "endif");
}

static void parse_for(parser *p, statement *s)
{
    parser at_target = *p;
    s->target = parse_bare_tuple(p, parse_target);
    parser_expect(p, "in");
    s->source = parse_bare_tuple(p, parse_unconditional);
    if (parser_accept(p, "if")) {
        s->condition_target = parse_bare_tuple(&at_target, parse_target);
        s->condition = parse_expression(p);
    }
    s->is_recursive = parser_accept(p, "recursive");
    s->provided = parser_new_variable(p, str_from("loop"));
    s->body.statements = parse_body(p, true);
    if (parser_accept(p, "else"))
        s->otherwise.statements = parse_body(p, p->is_in_loop && !s->is_recursive);
    parser_expect(p, "endfor");
}

static void parse_loop_control(parser *p, statement *s)
{
    (void)s;
    if (!p->is_in_loop)
        guard_fail(p->guard, BURRO_CORRUPT, "'break' and 'continue' belong in a loop");
}

static void parse_capture(parser *p, statement *s, bool starts_with_filter, const char *end)
{
    s->kind = STATEMENT_CAPTURE;
    s->source = s->provided = parser_new_variable(p, str_from("(text)"));
    for (; starts_with_filter || parser_accept(p, "|"); starts_with_filter = false)
        s->source = parse_filter(p, s->source);
    s->body.statements = parse_body(p, p->is_in_loop);
    parser_expect(p, end);
}

static void parse_set(parser *p, statement *s)
{
    s->target = parse_bare_tuple(p, parse_set_target);
    if (parser_accept(p, "="))
        s->source = parse_bare_tuple(p, parse_expression);
    else
        parse_capture(p, s, false, "endset");
}

static void parse_filter_block(parser *p, statement *s)
{
    parse_capture(p, s, true, "endfilter");
}

/* `with a = 1, b = 2` is read as `with a, b = 1, 2`. */
static void parse_with(parser *p, statement *s)
{
    s->target = parser_new_expression(p, EXPRESSION_TUPLE, NULL);
    s->source = parser_new_expression(p, EXPRESSION_TUPLE, NULL);
    expression **targets = &s->target->operands, **sources = &s->source->operands;
    while (p->token->kind != TOKEN_TAG_CLOSE) {
        if (s->target->operand_count > 0)
            parser_expect(p, ",");
        targets = parser_add_operand(s->target, targets, parse_bare_tuple(p, parse_target));
        parser_expect(p, "=");
        sources = parser_add_operand(s->source, sources, parse_expression(p));
    }
    s->body.statements = parse_body(p, p->is_in_loop);
    parser_expect(p, "endwith");
}

/* It marks the assistant's words for training. For a prompt, all that matters is that it has a scope. */
static void parse_generation(parser *p, statement *s)
{
    s->body.statements = parse_body(p, false);
    parser_expect(p, "endgeneration");
}

/* After the opening parenthesis. */
static void parse_parameters(parser *p, statement *s)
{
    for (expression **tail = &s->parameters; !parser_accept(p, ")"); tail = &(*tail)->next) {
        if (s->parameter_count++ > 0)
            parser_expect(p, ",");
        *tail = parse_variable(p);
        if (parser_accept(p, "="))
            (*tail)->subject = parse_expression(p);
    }
}

static bool has_parameter(const statement *s, const char *name)
{
    const expression *parameter = s->parameters;
    while (parameter && !str_is(parameter->name, name))
        parameter = parameter->next;
    return parameter != NULL;
}

static void parse_macro_body(parser *p, statement *s, const char *end)
{
    const parser before = *p;
    s->body.statements = parse_body(p, false);
    parser_expect(p, end);
    for (size_t i = 0; i < IMPLICIT_COUNT; i++)
        if (p->mentions[i] > before.mentions[i] && !has_parameter(s, parser_implicit_names[i]))
            s->implicit[i] = parser_new_variable(p, str_from(parser_implicit_names[i]));
}

static void parse_macro(parser *p, statement *s)
{
    s->target = parse_variable(p);
    s->text = s->target->name;
    parser_expect(p, "(");
    parse_parameters(p, s);
    parse_macro_body(p, s, "endmacro");
}

static void parse_call(parser *p, statement *s)
{
    s->text = str_from("caller");
    if (parser_accept(p, "("))
        parse_parameters(p, s);
    s->source = parse_expression(p);
    if (s->source->kind != EXPRESSION_CALL)
        parser_refuse(p, "a call");
    parse_macro_body(p, s, "endcall");
}

static const struct {
    const char *name;
    statement_kind kind;
    void (*parse)(parser *p, statement *s);
} tags[] = {
    {"if", STATEMENT_IF, parse_if},
    {"for", STATEMENT_FOR, parse_for},
    {"break", STATEMENT_BREAK, parse_loop_control},
    {"continue", STATEMENT_CONTINUE, parse_loop_control},
    {"set", STATEMENT_SET, parse_set},
    {"filter", STATEMENT_CAPTURE, parse_filter_block},
    {"with", STATEMENT_WITH, parse_with},
    {"generation", STATEMENT_WITH, parse_generation},
    {"macro", STATEMENT_MACRO, parse_macro},
    {"call", STATEMENT_CALL, parse_call},
};

/* NULL, having passed only the {%, for a tag that belongs to the enclosing one. */
static statement *parse_tag(parser *p)
{
    p->token++;
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (parser_accept(p, tags[i].name)) {
            statement *s = new_statement(p, tags[i].kind);
            tags[i].parse(p, s);
            expect_token(p, TOKEN_TAG_CLOSE, "'%}'");
            return s;
        }
    }
    if (parser_sees(p, "else") || parser_sees(p, "elif") || str_starts_with(p->token->text, str_from("end")))
        return NULL;
    p->guard->line = p->token->line;
    const str_view name = parser_expect_name(p);
    guard_fail(p->guard, BURRO_UNSUPPORTED, "the tag '%.*s' is not supported", STR_ARG(name));
}

static statement *parse_statement(parser *p)
{
    if (p->token->kind == TOKEN_END)
        return NULL;
    if (p->token->kind == TOKEN_TAG_OPEN)
        return parse_tag(p);
    statement *s = new_statement(p, p->token->kind == TOKEN_TEXT ? STATEMENT_TEXT : STATEMENT_OUTPUT);
    s->text = (p->token++)->text;
    if (s->kind == STATEMENT_OUTPUT) {
        s->source = parse_bare_tuple(p, parse_expression);
        expect_token(p, TOKEN_OUTPUT_CLOSE, "'}}'");
    }
    return s;
}

static statement *parse_statements(parser *p)
{
    guard_check_stack(p->guard);
    statement *first = NULL;
    for (statement **tail = &first; (*tail = parse_statement(p));)
        tail = &(*tail)->next;
    return first;
}

statement *parse_template(parser *p)
{
    statement *statements = parse_statements(p);
    if (p->token->kind != TOKEN_END)
        parser_refuse(p, "a tag that opens a block");
    return statements;
}
