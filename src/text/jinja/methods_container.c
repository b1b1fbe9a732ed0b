/* The methods of lists and dicts. A row without a function would change its object, which jinja2's sandbox forbids. */
#include "text/jinja/builtins.h"

/* Nothing can change a list or a dict, so it serves as its own copy. */
static value method_copy(render *r, const builtin_call *call)
{
    (void)r;
    return call->self;
}

static value method_count(render *r, const builtin_call *call)
{
    int64_t count = 0;
    for (size_t i = 0; i < call->self.size; i++)
        count += value_equal(r, call->self.items[i], call->given[0]);
    return value_integer(count);
}

static value method_index(render *r, const builtin_call *call)
{
    for (uint32_t i = 0; i < call->self.size; i++)
        if (value_equal(r, call->self.items[i], call->given[0]))
            return value_integer(i);
    render_fail(r, "the list does not hold the item");
}

const builtin builtin_list_methods[] = {
    {"copy", .run = method_copy},
    {"count", method_count, .parameters = {"value"}, .required = 1},
    {"index", method_index, .parameters = {"value"}, .required = 1},
    {.name = "append"},
    {.name = "clear"},
    {.name = "extend"},
    {.name = "insert"},
    {.name = "pop"},
    {.name = "remove"},
    {.name = "reverse"},
    {.name = "sort"},
    {0},
};

static value method_get(render *r, const builtin_call *call)
{
    const value *found = dict_find(r, call->self.dict, call->given[0]);
    if (found)
        return *found;
    return call->given[1].kind == VALUE_ABSENT ? value_none() : call->given[1];
}

static value method_view(render *r, const builtin_call *call)
{
    const dict *map = call->self.dict;
    if (call->variant == VALUE_DICT_ITEMS)
        return dict_items(r, map);
    return value_array(call->variant, call->variant == VALUE_DICT_KEYS ? map->keys : map->values, map->count);
}

const builtin builtin_dict_methods[] = {
    {"get", method_get, .parameters = {"key", "default"}, .required = 1},
    {"items", method_view, .variant = VALUE_DICT_ITEMS},
    {"keys", method_view, .variant = VALUE_DICT_KEYS},
    {"values", method_view, .variant = VALUE_DICT_VALUES},
    {"copy", .run = method_copy},
    {.name = "clear"},
    {.name = "pop"},
    {.name = "popitem"},
    {.name = "setdefault"},
    {.name = "update"},
    {0},
};
