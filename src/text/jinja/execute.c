/* Statements. */
#include "text/jinja/interpreter.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"

static void execute_output(render *r, frame *f, const statement *s)
{
    const heap_mark mark = heap_mark_now(&r->heap);
    print_str(r, s->kind == STATEMENT_CALL ? evaluate_call(r, f, s->source, macro_define(r, f, s))
                                           : evaluate(r, f, s->source));
    heap_release(r, &mark);
}

static NEVER_INLINE flow execute_for(render *r, frame *f, const statement *s)
{
    const heap_mark mark = heap_mark_now(&r->heap);
    const flow outcome = loop_run(r, f, s, evaluate(r, f, s->source), 0);
    heap_release(r, &mark);
    return outcome;
}

static NEVER_INLINE flow execute_capture(render *r, frame *f, const statement *s)
{
    frame *inner = frame_enter(r, &s->body.scope, f);
    const size_t position = render_position(r);
    const flow outcome = execute(r, inner, s->body.statements);
    frame_assign(r, inner, s->provided, render_take(r, position));
    if (outcome != FLOW_NORMAL)
        return outcome;
    const value result = evaluate(r, inner, s->source);
    if (s->target)
        frame_assign(r, f, s->target, result);
    else
        render_write(r, value_expect_string(r, result));
    return FLOW_NORMAL;
}

static NEVER_INLINE flow execute_with(render *r, frame *f, const statement *s)
{
    frame *inner = frame_enter(r, &s->body.scope, f);
    if (s->target)
        frame_assign(r, inner, s->target, evaluate(r, f, s->source));
    return execute(r, inner, s->body.statements);
}

static flow execute_statement(render *r, frame *f, const statement *s)
{
    switch (s->kind) {
    case STATEMENT_TEXT:
        render_write(r, s->text);
        break;
    case STATEMENT_OUTPUT:
    case STATEMENT_CALL:
        execute_output(r, f, s);
        break;
    case STATEMENT_SET:
        frame_assign(r, f, s->target, evaluate(r, f, s->source));
        break;
    case STATEMENT_MACRO:
        frame_assign(r, f, s->target, macro_define(r, f, s));
        break;
    case STATEMENT_IF:
        while (!evaluate_condition(r, f, s->source)) {
            if (!statement_elif(s))
                return s->otherwise.statements ? execute(r, f, s->otherwise.statements) : FLOW_NORMAL;
            s = statement_elif(s);
        }
        return execute(r, f, s->body.statements);
    case STATEMENT_FOR:
        return execute_for(r, f, s);
    case STATEMENT_BREAK:
        return FLOW_BREAK;
    case STATEMENT_CONTINUE:
        return FLOW_CONTINUE;
    case STATEMENT_CAPTURE:
        return execute_capture(r, f, s);
    case STATEMENT_WITH:
        return execute_with(r, f, s);
    }
    return FLOW_NORMAL;
}

flow execute(render *r, frame *f, const statement *statements)
{
    guard_check_stack(&r->guard);
    flow outcome = FLOW_NORMAL;
    for (const statement *s = statements; s && outcome == FLOW_NORMAL; s = s->next) {
        r->guard.line = s->line;
        outcome = execute_statement(r, f, s);
    }
    return outcome;
}
