/* Filters that make or change text. */
#include "base/utf8.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

static str_view text_of(render *r, value v)
{
    return value_text(value_to_string(r, v));
}

static value filter_string(render *r, const builtin_call *call)
{
    return value_to_string(r, call->self);
}

static value filter_default(render *r, const builtin_call *call)
{
    (void)r;
    if (value_is_true(call->given[1]) ? value_is_true(call->self) : !value_is_undefined(call->self))
        return call->self;
    return call->given[0].kind == VALUE_ABSENT ? value_string(str_from("")) : call->given[0];
}

static value filter_safe(render *r, const builtin_call *call)
{
    value string = value_to_string(r, call->self);
    string.is_markup = true;
    return string;
}

static value filter_escape(render *r, const builtin_call *call)
{
    return string_escape(r, value_to_string(r, call->self));
}

static value filter_case(render *r, const builtin_call *call)
{
    return string_change_case(r, value_to_string(r, call->self), call->variant);
}

static value filter_trim(render *r, const builtin_call *call)
{
    return string_strip(r, value_to_string(r, call->self), call->given[0], SIDE_BOTH);
}

static value filter_center(render *r, const builtin_call *call)
{
    return string_pad(r, text_of(r, call->self), value_integer_or(r, call->given[0], 80), str_from(" "), SIDE_BOTH);
}

static value filter_replace(render *r, const builtin_call *call)
{
    const int64_t count = value_is_given(call->given[2]) ? value_expect_integer(r, call->given[2]) : -1;
    return string_replace(r, text_of(r, call->self), text_of(r, call->given[0]), text_of(r, call->given[1]), count);
}

static value filter_format(render *r, const builtin_call *call)
{
    if (call->rest.named && call->rest.positional.size > 0)
        render_fail(r, "format takes positional or named arguments, not both");
    return format_with_percent(r, text_of(r, call->self),
                               call->rest.named ? value_dict(call->rest.named) : call->rest.positional);
}

/* An indent is given as a string or as a number of spaces. */
static str_view indent_text(render *r, value width)
{
    if (width.kind == VALUE_STRING)
        return value_text(width);
    return value_text(operator_calculate(r, OPERATOR_MULTIPLY, value_string(str_from(" ")), width));
}

static value filter_indent(render *r, const builtin_call *call)
{
    const str_view indent = call->given[0].kind == VALUE_ABSENT ? str_from("    ") : indent_text(r, call->given[0]);
    const bool indents_first = value_is_true(call->given[1]), indents_blank = value_is_true(call->given[2]);
    /* The added line end keeps a last empty line. */
    str_view rest =
        value_text(heap_join(r, value_string(value_expect_string(r, call->self)), value_string(str_from("\n"))));
    const size_t position = render_position(r);
    for (bool is_first = true; rest.size > 0; is_first = false) {
        const str_view line = string_next_line(r, &rest, false);
        render_write_literal(r, is_first ? "" : "\n");
        if (is_first ? indents_first : indents_blank || line.size > 0)
            render_write(r, indent);
        render_write(r, line);
    }
    value indented = render_take(r, position);
    indented.is_markup = call->self.is_markup;
    return indented;
}

static value filter_truncate(render *r, const builtin_call *call)
{
    const str_view end = call->given[2].kind == VALUE_ABSENT ? str_from("...") : value_expect_string(r, call->given[2]);
    const int64_t length = value_integer_or(r, call->given[0], 255), end_length = (int64_t)string_length(r, end);
    const int64_t leeway = value_is_given(call->given[3]) ? value_expect_integer(r, call->given[3]) : 5;
    if (length < end_length || leeway < 0)
        render_fail(r, "truncate needs a length that holds its ending, and a leeway of zero or more");
    if ((int64_t)value_length(r, call->self) - length <= leeway)
        return call->self;
    str_view kept = string_range(r, value_expect_string(r, call->self), 0, (size_t)(length - end_length));
    const size_t last_space = value_is_true(call->given[1]) ? SIZE_MAX : string_find_last(r, kept, str_from(" "));
    kept.size = MIN_OF(kept.size, last_space);
    return heap_join(r, value_string(kept), value_string(end));
}

static value filter_wordcount(render *r, const builtin_call *call)
{
    str_view text = text_of(r, call->self);
    render_charge(r, 2 * text.size);
    int64_t count = 0;
    for (bool was_in_word = false; text.size > 0;) {
        const int32_t code_point = utf8_next(&text);
        const bool is_in_word = code_point == '_' || character_is_alphanumeric(code_point);
        count += is_in_word && !was_in_word;
        was_in_word = is_in_word;
    }
    return value_integer(count);
}

/* transformers' own tojson, which unlike Jinja's escapes no HTML and keeps the order of keys. */
static value filter_tojson(render *r, const builtin_call *call)
{
    const bool is_indented = value_is_given(call->given[1]);
    json_style style = {
        .item_separator = str_from(is_indented ? "," : ", "),
        .key_separator = str_from(": "),
        .indent = is_indented ? indent_text(r, call->given[1]) : (str_view){0},
        .ensure_ascii = value_is_true(call->given[0]),
        .sort_keys = value_is_true(call->given[3]),
    };
    if (value_is_given(call->given[2])) {
        const value separators = value_iterate(r, call->given[2]);
        if (separators.size != 2)
            render_fail(r, "tojson needs two separators");
        style.item_separator = value_expect_string(r, sequence_item(separators, 0));
        style.key_separator = value_expect_string(r, sequence_item(separators, 1));
    }
    const size_t position = render_position(r);
    print_json(r, call->self, &style);
    return render_take(r, position);
}

const builtin builtin_text_filters[] = {
    {"capitalize", filter_case, .variant = CASE_CAPITALIZED},
    {"center", filter_center, .parameters = {"width"}},
    {"d", filter_default, .parameters = {"default_value", "boolean"}},
    {"default", filter_default, .parameters = {"default_value", "boolean"}},
    {"e", .run = filter_escape},
    {"escape", .run = filter_escape},
    {"format", filter_format, .is_variadic = true},
    {"indent", filter_indent, .parameters = {"width", "first", "blank"}},
    {"lower", filter_case, .variant = CASE_LOWER},
    {"replace", filter_replace, .parameters = {"old", "new", "count"}, .required = 2},
    {"safe", .run = filter_safe},
    {"string", .run = filter_string},
    {"title", filter_case, .variant = CASE_JINJA_TITLE},
    {"tojson", filter_tojson, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", filter_trim, .parameters = {"chars"}},
    {"truncate", filter_truncate, .parameters = {"length", "killwords", "end", "leeway"}},
    {"upper", filter_case, .variant = CASE_UPPER},
    {"wordcount", .run = filter_wordcount},
    {0},
};
