/* The functions that every template can call. */
#include <time.h>

#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

static value global_range(render *r, const builtin_call *call)
{
    const bool has_start = call->given[1].kind != VALUE_ABSENT;
    const int64_t start = has_start ? value_expect_integer(r, call->given[0]) : 0;
    const int64_t stop = value_expect_integer(r, call->given[has_start]), step = value_integer_or(r, call->given[2], 1);
    if (step == 0)
        render_fail(r, "the step of a range cannot be zero");
    const size_t count = builtin_count_steps(start, stop, step);
    if (count > LIMIT_TEMPLATE_RANGE)
        guard_fail(&r->guard, BURRO_TOO_LARGE, "a range has more than %d items", LIMIT_TEMPLATE_RANGE);
    if (start != (int32_t)start || step != (int32_t)step)
        guard_fail(&r->guard, BURRO_TOO_LARGE, "the start and the step of a range must fit in 32 bits");
    return (value){.kind = VALUE_RANGE, .size = (uint32_t)count, .range = {(int32_t)start, (int32_t)step}};
}

static void add_entries(render *r, dict *map, const dict *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        dict_set(r, map, entries->keys[i], entries->values[i]);
}

static void add_pairs(render *r, dict *map, value pairs)
{
    if (value_is_undefined(pairs))
        value_refuse(r, "make a dict of", pairs);
    pairs = value_iterate(r, pairs);
    for (size_t i = 0; i < pairs.size; i++) {
        const value pair = value_iterate(r, sequence_item(pairs, i));
        if (pair.size != 2)
            render_fail(r, "a dict is made of pairs, not of groups of %u", pair.size);
        render_charge(r, 4);
        dict_set(r, map, sequence_item(pair, 0), sequence_item(pair, 1));
    }
}

static value global_dict_or_namespace(render *r, const builtin_call *call)
{
    if (call->rest.positional.size > 0)
        render_fail(r, "dict and namespace take at most one positional argument");
    dict *map = dict_create(r, call->rest.named ? call->rest.named->count : 0);
    if (call->given[0].kind == VALUE_DICT)
        add_entries(r, map, call->given[0].dict);
    else if (call->given[0].kind != VALUE_ABSENT)
        add_pairs(r, map, call->given[0]);
    if (call->rest.named)
        add_entries(r, map, call->rest.named);
    return (value){.kind = call->variant, .dict = map};
}

static value global_raise_exception(render *r, const builtin_call *call)
{
    const value message = value_to_string(r, call->given[0]);
    render_fail(r, "%.*s", (int)message.size, message.text);
}

/* Each directive is expanded alone, since Python has its own %f and gives a local time no zone. */
static value global_strftime_now(render *r, const builtin_call *call)
{
    str_view format = value_expect_string(r, call->given[0]);
    struct timespec now;
    struct tm local;
    if (!timespec_get(&now, TIME_UTC) || !localtime_r(&now.tv_sec, &local))
        render_fail(r, "cannot read the clock");
    render_charge(r, 200 + 16 * format.size);
    const size_t position = render_position(r);
    for (size_t size; format.size > 0; format = str_skip(format, size)) {
        size = format.data[0] == '%' ? 2 : 1;
        size += size == 2 && format.size > 2 && format.data[1] && strchr("-_0^#", format.data[1]);
        size = MIN_OF(size, format.size);
        char directive[4] = {0}, expanded[128];
        memcpy(directive, format.data, size);
        if (size == 1 || (uint8_t)directive[size - 1] >= 0x80)
            render_write(r, (str_view){directive, size});
        else if (directive[1] == 'f')
            print_str(r, format_with_percent(r, str_from("%06d"), value_integer(now.tv_nsec / 1000)));
        else if (directive[1] != 'z' && directive[1] != 'Z')
            render_write(r, (str_view){expanded, strftime(expanded, sizeof expanded, directive, &local)});
    }
    return render_take(r, position);
}

const builtin builtin_globals[] = {
    {"dict", global_dict_or_namespace, .parameters = {"mapping"}, .is_variadic = true, .variant = VALUE_DICT},
    {"namespace", global_dict_or_namespace, .parameters = {"mapping"}, .is_variadic = true, .variant = VALUE_NAMESPACE},
    {"raise_exception", global_raise_exception, .parameters = {"message"}, .required = 1},
    {"range", global_range, .parameters = {"start", "stop", "step"}, .required = 1},
    {"strftime_now", global_strftime_now, .parameters = {"format"}, .required = 1},
    {0},
};
