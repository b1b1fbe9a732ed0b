/* Walks the tree: evaluate.c for expressions, execute.c for statements, macro.c for calls of macros. */
#pragma once

#include "text/jinja/syntax.h"

/* The variables of one entry into a scope. It lives on the heap, since a macro may keep it. */
typedef struct frame {
    struct frame *outer;
    value slots[];
} frame;

typedef struct closure {
    const statement *definition;
    frame *outer;
} closure;

typedef enum { FLOW_NORMAL, FLOW_BREAK, FLOW_CONTINUE } flow;

static inline value *frame_slot(frame *f, variable_place place)
{
    for (uint32_t i = 0; i < place.hops; i++)
        f = f->outer;
    return &f->slots[place.slot];
}

frame *frame_enter(render *r, const scope *inner, frame *outer);
void frame_assign(render *r, frame *f, const expression *target, value v);

value evaluate(render *r, frame *f, const expression *e);
bool evaluate_condition(render *r, frame *f, const expression *e);

/* `caller` is the body of a call block, or absent. */
value evaluate_call(render *r, frame *f, const expression *e, value caller);

flow execute(render *r, frame *f, const statement *statements);

value macro_define(render *r, frame *f, const statement *definition);
value macro_call(render *r, const closure *macro, const arguments *given);
