/* Attributes, subscripts and slices. */
#include "text/jinja/builtins.h"
#include "text/jinja/loop.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

static value find_entry(render *r, value object, value key)
{
    const value *found = dict_find(r, object.dict, key);
    return found ? *found : (value){0};
}

/* Python's getattr. Absent if there is none. */
static value find_attribute(render *r, value object, str_view name)
{
    if (value_is_undefined(object))
        value_refuse(r, "look into", object);
    if (object.kind == VALUE_NAMESPACE)
        return find_entry(r, object, value_string(name));
    const value found = object.kind == VALUE_LOOP ? loop_attribute(r, object.loop, name) : (value){0};
    return found.kind != VALUE_ABSENT ? found : builtin_bind_method(r, object, name);
}

value access_attribute(render *r, value object, str_view name)
{
    value found = find_attribute(r, object, name);
    if (found.kind == VALUE_ABSENT && object.kind == VALUE_DICT)
        found = find_entry(r, object, value_string(name));
    return found.kind != VALUE_ABSENT ? found : value_undefined(name);
}

static bool has_positions(value v)
{
    return v.kind == VALUE_STRING || value_is_list_or_tuple(v) || v.kind == VALUE_RANGE;
}

/* Python's subscript. Absent if there is none. */
static value find_item(render *r, value object, value key)
{
    if (object.kind == VALUE_DICT && (key.kind == VALUE_STRING || dict_accepts_key(r, key)))
        return find_entry(r, object, key);
    if (!has_positions(object) || !value_is_integer(key))
        return (value){0};
    const size_t length = value_length(r, object), index = (size_t)key.integer + (key.integer < 0 ? length : 0);
    if (index >= length)
        return (value){0};
    if (object.kind == VALUE_STRING)
        return value_substring(object, string_range(r, value_text(object), index, index + 1));
    return sequence_item(object, index);
}

value access_item(render *r, value object, value key)
{
    value found = find_item(r, object, key);
    if (found.kind != VALUE_ABSENT)
        return found;
    const str_view name = key.kind == VALUE_STRING ? value_text(key) : str_from("");
    found = find_attribute(r, object, name);
    return found.kind != VALUE_ABSENT ? found : value_undefined(name);
}

/* A bound of a slice as a position, which is -1 for before the first item of a slice that runs backwards. */
static int64_t place_bound(render *r, value bound, int64_t length, bool backwards, bool is_start)
{
    const int64_t lowest = backwards ? -1 : 0, highest = length + lowest;
    if (!value_is_given(bound))
        return is_start == backwards ? highest : lowest;
    const int64_t index = value_expect_integer(r, bound);
    return index < 0 ? MAX_OF(index + length, lowest) : MIN_OF(index, highest);
}

static value pick_items(render *r, value object, int64_t first, int64_t stride, size_t count)
{
    if (object.kind == VALUE_STRING) {
        const size_t position = render_position(r);
        for (size_t i = 0; i < count; i++)
            print_str(r, find_item(r, object, value_integer(first + (int64_t)i * stride)));
        return render_take(r, position);
    }
    value *items = heap_values(r, count);
    for (size_t i = 0; i < count; i++)
        items[i] = sequence_item(object, (size_t)(first + (int64_t)i * stride));
    return value_array(object.kind == VALUE_TUPLE ? VALUE_TUPLE : VALUE_LIST, items, count);
}

value access_slice(render *r, value object, value start, value stop, value step)
{
    if (!has_positions(object))
        value_refuse(r, "slice", object);
    const int64_t stride = value_is_given(step) ? value_expect_integer(r, step) : 1;
    if (stride == 0)
        render_fail(r, "the step of a slice cannot be zero");
    const int64_t length = (int64_t)value_length(r, object);
    const int64_t first = place_bound(r, start, length, stride < 0, true);
    const int64_t end = place_bound(r, stop, length, stride < 0, false);
    const size_t count = builtin_count_steps(first, end, stride);
    if (stride != 1 || object.kind == VALUE_RANGE)
        return pick_items(r, object, first, stride, count);
    if (object.kind == VALUE_STRING)
        return value_substring(object, string_range(r, value_text(object), (size_t)first, (size_t)first + count));
    object.items += first;
    object.size = (uint32_t)count;
    return object;
}
