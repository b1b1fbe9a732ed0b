/* Variables: entering a scope, and assignment. */
#include "text/jinja/interpreter.h"

frame *frame_enter(render *r, const scope *inner, frame *outer)
{
    frame *f = heap_allocate(r, sizeof *f + inner->slot_count * sizeof(value));
    f->outer = outer;
    for (const scope_variable *v = inner->variables; v; v = v->next)
        f->slots[v->slot] = v->starts_as_copy ? *frame_slot(f, v->original) : value_undefined(v->name);
    return f;
}

static void assign_attribute(render *r, frame *f, const expression *target, value v)
{
    const value object = *frame_slot(f, target->subject->place);
    if (object.kind != VALUE_NAMESPACE)
        value_refuse(r, "set an attribute of", object);
    const size_t count_before = object.dict->count;
    dict_set(r, object.dict, value_string(target->name), v);
    const bool is_self_contained = v.kind == VALUE_NONE || value_is_number(v);
    r->heap.pin_count += !is_self_contained || object.dict->count > count_before;
}

static void unpack(render *r, frame *f, const expression *targets, value v)
{
    guard_check_stack(&r->guard);
    render_charge(r, targets->operand_count);
    const value sequence = value_iterate(r, v);
    if (sequence.size != targets->operand_count)
        render_fail(r, "cannot unpack %u values into %u variables", sequence.size, targets->operand_count);
    size_t index = 0;
    for (const expression *target = targets->operands; target; target = target->next)
        frame_assign(r, f, target, sequence_item(sequence, index++));
}

void frame_assign(render *r, frame *f, const expression *target, value v)
{
    if (target->kind == EXPRESSION_VARIABLE)
        f->slots[target->place.slot] = v;
    else if (target->kind == EXPRESSION_ATTRIBUTE)
        assign_attribute(r, f, target, v);
    else
        unpack(r, f, target, v);
}
