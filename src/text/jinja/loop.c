#include "text/jinja/loop.h"

/* A loop's condition may read a namespace that its body changes, so items are tested no earlier than in jinja2: one
 * at a time, unless `loop.last` or `loop.length` looks ahead. */
struct loop {
    const statement *statement;
    frame *outer;
    int64_t depth;
    value sequence;
    size_t tested;    /* items of the sequence */
    uint32_t *passed; /* the positions of the items that passed the condition; NULL without one */
    size_t known;     /* how many items passed so far */
    size_t index;     /* of the current one among those */
    bool is_testing;
    value last_changed;
};

static bool passes_condition(render *r, const loop *state, value item)
{
    const statement *s = state->statement;
    const heap_mark mark = heap_mark_now(&r->heap);
    frame *f = frame_enter(r, &s->condition_scope, state->outer);
    frame_assign(r, f, s->condition_target, item);
    const bool passes = value_is_true(evaluate(r, f, s->condition));
    heap_release(r, &mark);
    return passes;
}

static bool has_item(render *r, loop *state, size_t index)
{
    while (state->known <= index && state->tested < state->sequence.size) {
        if (state->is_testing)
            render_fail(r, "the condition of a loop looks ahead in that loop");
        state->is_testing = true;
        if (passes_condition(r, state, sequence_item(state->sequence, state->tested)))
            state->passed[state->known++] = (uint32_t)state->tested;
        state->is_testing = false;
        state->tested++;
    }
    return index < state->known;
}

static value item_at(const loop *state, size_t index)
{
    return sequence_item(state->sequence, state->passed ? state->passed[index] : index);
}

flow loop_run(render *r, frame *f, const statement *s, value iterable, int64_t depth)
{
    loop *state = heap_allocate(r, sizeof *state);
    *state = (loop){.statement = s, .outer = f, .depth = depth, .sequence = value_iterate(r, iterable)};
    if (s->condition)
        state->passed = heap_allocate(r, state->sequence.size * sizeof *state->passed);
    else
        state->tested = state->known = state->sequence.size;

    bool finished_a_pass = false; /* jinja2 does not count one that ends in `break` or `continue` */
    flow outcome = FLOW_NORMAL;
    for (size_t i = 0; outcome != FLOW_BREAK && (i < state->known || has_item(r, state, i)); i++) {
        const heap_mark mark = heap_mark_now(&r->heap);
        frame *pass = frame_enter(r, &s->body.scope, f);
        state->index = i;
        pass->slots[s->provided->place.slot] = (value){.kind = VALUE_LOOP, .loop = state};
        frame_assign(r, pass, s->target, item_at(state, i));
        outcome = execute(r, pass, s->body.statements);
        finished_a_pass |= outcome == FLOW_NORMAL;
        heap_release(r, &mark);
    }
    if (finished_a_pass || !s->otherwise.statements)
        return FLOW_NORMAL;
    return execute(r, frame_enter(r, &s->otherwise.scope, f), s->otherwise.statements);
}

value loop_recurse(render *r, const loop *state, const arguments *given)
{
    if (!state->statement->is_recursive || given->positional.size != 1 || given->named)
        render_fail(r, "only a loop marked 'recursive' can be called, and with one argument");
    const size_t position = render_position(r);
    loop_run(r, state->outer, state->statement, given->positional.items[0], state->depth + 1);
    return render_take(r, position);
}

static int64_t length_of(render *r, loop *state)
{
    has_item(r, state, SIZE_MAX);
    return (int64_t)state->known;
}

value loop_attribute(render *r, loop *state, str_view name)
{
    const size_t index = state->index;
    if (str_is(name, "index0") || str_is(name, "index"))
        return value_integer((int64_t)index + str_is(name, "index"));
    if (str_is(name, "first"))
        return value_bool(index == 0);
    if (str_is(name, "last"))
        return value_bool(!has_item(r, state, index + 1));
    if (str_is(name, "previtem"))
        return index > 0 ? item_at(state, index - 1) : value_undefined(name);
    if (str_is(name, "nextitem"))
        return has_item(r, state, index + 1) ? item_at(state, index + 1) : value_undefined(name);
    if (str_is(name, "length"))
        return value_integer(length_of(r, state));
    if (str_is(name, "revindex0") || str_is(name, "revindex"))
        return value_integer(length_of(r, state) - (int64_t)index - str_is(name, "revindex0"));
    if (str_is(name, "depth0") || str_is(name, "depth"))
        return value_integer(state->depth + str_is(name, "depth"));
    return (value){0};
}

static value method_cycle(render *r, const builtin_call *call)
{
    const value choices = call->rest.positional;
    if (choices.size == 0)
        render_fail(r, "loop.cycle needs items to cycle through");
    return choices.items[call->self.loop->index % choices.size];
}

static value method_changed(render *r, const builtin_call *call)
{
    loop *state = call->self.loop;
    if (value_equal(r, call->rest.positional, state->last_changed))
        return value_bool(false);
    state->last_changed = call->rest.positional;
    r->heap.pin_count++;
    return value_bool(true);
}

const builtin builtin_loop_methods[] = {
    {"changed", method_changed, .is_variadic = true},
    {"cycle", method_cycle, .is_variadic = true},
    {0},
};
