/* A recursive descent over the lexer's tokens, shared by parse_expression.c and parse_statement.c. */
#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

typedef struct {
    guard *guard;
    arena *memory;
    const jinja_token *token; /* the next one */
    int block_depth;
    bool is_in_loop;
    size_t mentions[IMPLICIT_COUNT]; /* how often each implicit parameter's name has been seen */
} parser;

extern const char *const parser_implicit_names[IMPLICIT_COUNT];

/* `word` is a name or a symbol. */
bool parser_sees(const parser *p, const char *word);
bool parser_accept(parser *p, const char *word);
void parser_expect(parser *p, const char *word);
str_view parser_expect_name(parser *p);

/* Fails at the next token. */
_Noreturn void parser_refuse(parser *p, const char *expected);

expression *parser_new_expression(parser *p, expression_kind kind, expression *subject);
expression *parser_new_variable(parser *p, str_view name);

/* Adds `operand` at `*tail`, the end of the parent's operands, and returns the new end. */
expression **parser_add_operand(expression *parent, expression **tail, expression *operand);

expression *parse_expression(parser *p);

/* An expression that stops before `if`. */
expression *parse_unconditional(parser *p);

/* One item, or a tuple of items without parentheses. */
expression *parse_bare_tuple(parser *p, expression *(*parse_item)(parser *));

/* A filter's name and arguments. */
expression *parse_filter(parser *p, expression *subject);

statement *parse_template(parser *p);
