#include "text/jinja/builtins.h"

const builtin *builtin_find(const builtin *table, str_view name)
{
    for (; table->name && name.size > 0; table++)
        if (table->name[0] == name.data[0] && str_is(name, table->name))
            return table;
    return NULL;
}

const builtin *builtin_find_filter(str_view name)
{
    const builtin *const tables[] = {builtin_text_filters, builtin_number_filters, builtin_sequence_filters};
    const builtin *row = NULL;
    for (size_t i = 0; i < COUNT_OF(tables) && !row; i++)
        row = builtin_find(tables[i], name);
    return row;
}

void builtin_refuse(render *r, const char *what, str_view name)
{
    guard_fail(&r->guard, BURRO_UNSUPPORTED, "the %s '%.*s' is not supported", what, STR_ARG(name));
}

static void place_named(render *r, const builtin *row, const dict *named, builtin_call *call)
{
    for (size_t i = 0; i < named->count; i++) {
        const str_view name = value_text(named->keys[i]);
        size_t slot = 0;
        while (slot < BUILTIN_MAX_PARAMETERS && !(row->parameters[slot] && str_is(name, row->parameters[slot])))
            slot++;
        if (slot == BUILTIN_MAX_PARAMETERS || call->given[slot].kind != VALUE_ABSENT)
            render_fail(r, "%s got an unknown or repeated argument '%.*s'", row->name, STR_ARG(name));
        call->given[slot] = named->values[i];
    }
}

value builtin_run(render *r, const builtin *row, value self, const arguments *given)
{
    guard_check_stack(&r->guard);
    render_charge(r, 2);
    builtin_call call = {.self = self, .rest = *given, .variant = row->variant};
    value *rest = &call.rest.positional;
    for (size_t i = 0; rest->size > 0 && i < BUILTIN_MAX_PARAMETERS && row->parameters[i]; i++, rest->size--)
        call.given[i] = *rest->items++;
    if (!row->is_variadic && rest->size > 0)
        render_fail(r, "%s got too many arguments", row->name);
    if (!row->is_variadic && given->named)
        place_named(r, row, given->named, &call);
    for (size_t i = 0; i < row->required; i++)
        if (call.given[i].kind == VALUE_ABSENT)
            render_fail(r, "%s needs the argument '%s'", row->name, row->parameters[i]);
    return row->run(r, &call);
}

value builtin_bind(render *r, const builtin *row, value self)
{
    bound_builtin *bound = heap_allocate(r, sizeof *bound);
    *bound = (bound_builtin){row, self};
    return (value){.kind = VALUE_FUNCTION, .function = bound};
}

value builtin_bind_method(render *r, value object, str_view name)
{
    const builtin *table = object.kind == VALUE_DICT        ? builtin_dict_methods
                           : object.kind == VALUE_STRING    ? builtin_string_methods
                           : value_is_list_or_tuple(object) ? builtin_list_methods
                           : object.kind == VALUE_LOOP      ? builtin_loop_methods
                                                            : NULL;
    const builtin *row = table ? builtin_find(table, name) : NULL;
    render_charge(r, 2);
    if (!row)
        return (value){0};
    if (row->run)
        return builtin_bind(r, row, object);
    value forbidden = value_undefined(name);
    forbidden.kind = VALUE_FORBIDDEN;
    return forbidden;
}

size_t builtin_count_steps(int64_t start, int64_t stop, int64_t step)
{
    if (step > 0)
        return start < stop ? ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1 : 0;
    return start > stop ? ((uint64_t)start - (uint64_t)stop - 1) / -(uint64_t)step + 1 : 0;
}
