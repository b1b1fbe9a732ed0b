/* Macros, and the bodies of call blocks. */
#include "text/jinja/interpreter.h"

value macro_define(render *r, frame *f, const statement *definition)
{
    closure *macro = heap_allocate(r, sizeof *macro);
    *macro = (closure){definition, f};
    return (value){.kind = VALUE_MACRO, .macro = macro};
}

/* Takes the argument of that name out of `named`, where it leaves an absent value. */
static value take_named(render *r, dict *named, str_view name)
{
    value *found = named ? dict_find(r, named, value_string(name)) : NULL;
    const value argument = found ? *found : (value){0};
    if (found)
        *found = (value){0};
    return argument;
}

/* What no parameter took goes to `caller`, `varargs` and `kwargs`, if the macro uses them. */
static NEVER_INLINE void bind_leftovers(render *r, frame *f, const statement *definition, arguments left)
{
    expression *const *implicit = definition->implicit;
    const value caller = implicit[IMPLICIT_CALLER] ? take_named(r, left.named, str_from("caller")) : (value){0};
    if (caller.kind != VALUE_ABSENT)
        frame_assign(r, f, implicit[IMPLICIT_CALLER], caller);

    if (implicit[IMPLICIT_VARARGS])
        frame_assign(r, f, implicit[IMPLICIT_VARARGS], left.positional);
    else if (left.positional.size > 0)
        render_fail(r, "the macro '%.*s' got too many arguments", STR_ARG(definition->text));

    dict *kwargs = implicit[IMPLICIT_KWARGS] ? dict_create(r, 0) : NULL;
    for (size_t i = 0; left.named && i < left.named->count; i++) {
        if (left.named->values[i].kind == VALUE_ABSENT)
            continue;
        if (!kwargs)
            render_fail(r, "the macro '%.*s' got an unknown or repeated argument '%.*s'", STR_ARG(definition->text),
                        STR_ARG(value_text(left.named->keys[i])));
        dict_append(r, kwargs, left.named->keys[i], left.named->values[i]);
    }
    if (kwargs)
        frame_assign(r, f, implicit[IMPLICIT_KWARGS], value_dict(kwargs));
}

/* A default may read the other parameters, so the defaults come once all arguments are in place. */
static NEVER_INLINE void bind_arguments(render *r, frame *f, const statement *definition, arguments left)
{
    const expression **defaulted = heap_allocate(r, definition->parameter_count * sizeof(const expression *));
    size_t default_count = 0;
    for (const expression *parameter = definition->parameters; parameter; parameter = parameter->next) {
        value argument;
        if (left.positional.size > 0) {
            argument = *left.positional.items++;
            left.positional.size--;
        } else {
            argument = take_named(r, left.named, parameter->name);
        }
        if (argument.kind != VALUE_ABSENT)
            frame_assign(r, f, parameter, argument);
        else if (parameter->subject)
            defaulted[default_count++] = parameter;
    }
    bind_leftovers(r, f, definition, left);
    for (size_t i = 0; i < default_count; i++)
        frame_assign(r, f, defaulted[i], evaluate(r, f, defaulted[i]->subject));
}

value macro_call(render *r, const closure *macro, const arguments *given)
{
    const statement *definition = macro->definition;
    const size_t position = render_position(r);
    const uint32_t line = r->guard.line;
    const heap_mark mark = heap_mark_now(&r->heap);
    frame *f = frame_enter(r, &definition->body.scope, macro->outer);
    bind_arguments(r, f, definition, *given);
    execute(r, f, definition->body.statements);
    heap_release(r, &mark);
    r->guard.line = line;
    return render_take(r, position);
}
