#include "text/jinja/parser.h"

#include <stdio.h>

const char *const parser_implicit_names[IMPLICIT_COUNT] = {"varargs", "kwargs", "caller"};

bool parser_sees(const parser *p, const char *word)
{
    const jinja_token *token = p->token;
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) && token->text.data[0] == word[0] &&
           str_is(token->text, word);
}

bool parser_accept(parser *p, const char *word)
{
    const bool is_there = parser_sees(p, word);
    p->token += is_there;
    return is_there;
}

void parser_refuse(parser *p, const char *expected)
{
    p->guard->line = p->token->line;
    if (p->token->kind == TOKEN_END)
        guard_fail(p->guard, BURRO_CORRUPT, "expected %s, but the template ends", expected);
    guard_fail(p->guard, BURRO_CORRUPT, "expected %s, not '%.*s'", expected, STR_ARG(p->token->text));
}

void parser_expect(parser *p, const char *word)
{
    if (!parser_accept(p, word)) {
        char quoted[32];
        snprintf(quoted, sizeof quoted, "'%s'", word);
        parser_refuse(p, quoted);
    }
}

str_view parser_expect_name(parser *p)
{
    if (p->token->kind != TOKEN_NAME)
        parser_refuse(p, "a name");
    return (p->token++)->text;
}

expression *parser_new_expression(parser *p, expression_kind kind, expression *subject)
{
    expression *e = arena_allocate(p->memory, sizeof *e);
    e->kind = kind;
    e->line = p->guard->line = p->token->line;
    e->subject = subject;
    return e;
}

expression *parser_new_variable(parser *p, str_view name)
{
    expression *e = parser_new_expression(p, EXPRESSION_VARIABLE, NULL);
    e->name = name;
    return e;
}

expression **parser_add_operand(expression *parent, expression **tail, expression *operand)
{
    parent->operand_count++;
    *tail = operand;
    return &operand->next;
}
