/* The tree of a compiled template. It is immutable once scopes.c has given every variable its place. */
#pragma once

#include "base/arena.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

/* A slot of the frame that lies `hops` scopes out. The outermost frame holds what the caller passed in. */
typedef struct {
    uint32_t hops, slot;
} variable_place;

/* A slot of a scope. On entry it is undefined, or a copy of the variable that it hides. */
typedef struct scope_variable {
    struct scope_variable *next;
    str_view name;
    uint32_t slot;
    bool starts_as_copy;
    variable_place original;
} scope_variable;

typedef struct {
    scope_variable *variables;
    uint32_t slot_count;
} scope;

/* Each kind's comment shows where its parts are kept. A list is a chain of `next`. */
typedef enum {
    EXPRESSION_CONSTANT,
    EXPRESSION_VARIABLE,    /* name, at `place` */
    EXPRESSION_LIST,        /* [operands] */
    EXPRESSION_TUPLE,       /* (operands) */
    EXPRESSION_DICT,        /* {operands}: keys and values in turn */
    EXPRESSION_ATTRIBUTE,   /* subject.name */
    EXPRESSION_ITEM,        /* subject[operands] */
    EXPRESSION_SLICE,       /* subject[operands]: always three */
    EXPRESSION_CALL,        /* subject(operands) */
    EXPRESSION_FILTER,      /* subject | name(operands) */
    EXPRESSION_TEST,        /* subject is name(operands) */
    EXPRESSION_NOT,         /* not subject */
    EXPRESSION_SIGN,        /* op subject */
    EXPRESSION_ARITHMETIC,  /* subject, then each of the operands after its `joiner`, from left to right */
    EXPRESSION_COMPARISON,  /* likewise */
    EXPRESSION_AND,         /* subject and each of the operands */
    EXPRESSION_OR,          /* likewise */
    EXPRESSION_CONDITIONAL, /* the first operand if subject, else the second */
} expression_kind;

typedef enum { PASSED_IN_ORDER, PASSED_BY_NAME, PASSED_AS_LIST, PASSED_AS_DICT } argument_style;

typedef struct expression {
    expression_kind kind;
    uint32_t line;
    struct expression *subject, *operands;
    uint32_t operand_count;
    str_view name;
    union {
        value constant;
        variable_place place;
        const builtin *builtin; /* NULL if unknown, which is an error only when it is reached */
        operator_kind op;
        bool may_name_dict_method;
    };

    /* Its part in a list */
    struct expression *next;
    operator_kind joiner;
    argument_style passed;
    str_view keyword;
} expression;

typedef enum {
    STATEMENT_TEXT,   /* text */
    STATEMENT_OUTPUT, /* {{ source }} */
    STATEMENT_IF,     /* if source: body, else: otherwise */
    STATEMENT_FOR,    /* for target in source if condition: body, else: otherwise */
    STATEMENT_BREAK,
    STATEMENT_CONTINUE,
    STATEMENT_SET,     /* set target = source */
    STATEMENT_CAPTURE, /* `set` or `filter` around a body; from here on, each has a body with a scope */
    STATEMENT_WITH,    /* with target = source: body; also `generation` */
    STATEMENT_MACRO,   /* macro target(parameters): body */
    STATEMENT_CALL,    /* call(parameters) source: body */
} statement_kind;

/* Statements with variables of their own. */
typedef struct block {
    scope scope;
    struct statement *statements;
} block;

/* The names that a macro gets without declaring them, if it mentions them. */
typedef enum { IMPLICIT_VARARGS, IMPLICIT_KWARGS, IMPLICIT_CALLER, IMPLICIT_COUNT } implicit_parameter;

typedef struct statement {
    statement_kind kind;
    uint32_t line;
    struct statement *next;
    str_view text; /* also a macro's name */
    expression *target, *source;
    block body, otherwise; /* an `if` uses only their statements */

    /* A variable of the body that the statement fills in: a loop's `loop`, or a capture's text. A capture's `source`
     * is that variable under any filters, and goes to `target` or, without one, to the output. */
    expression *provided;

    /* A loop's condition has a scope, and so a target, of its own. */
    expression *condition, *condition_target;
    scope condition_scope;
    bool is_recursive;

    expression *parameters; /* variables; the subject of each is its default, if any */
    uint32_t parameter_count;
    expression *implicit[IMPLICIT_COUNT]; /* NULL where not mentioned */
} statement;

/* The `elif` of an `if`, or NULL. Chains of them are walked by loops, so that a long one takes no stack. */
static inline statement *statement_elif(const statement *s)
{
    statement *otherwise = s->otherwise.statements;
    return otherwise && otherwise->kind == STATEMENT_IF && !otherwise->next ? otherwise : NULL;
}

struct jinja_template {
    arena memory;
    scope inputs; /* the names that are read but not set */
    block root;
};
