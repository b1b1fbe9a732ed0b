/* The methods of Python's str. */
#include "base/utf8.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

static value method_strip(render *r, const builtin_call *call)
{
    return string_strip(r, call->self, call->given[0], call->variant);
}

static value method_change_case(render *r, const builtin_call *call)
{
    return string_change_case(r, call->self, call->variant);
}

static value method_has_case(render *r, const builtin_call *call)
{
    return value_bool(string_has_case(r, value_text(call->self), call->variant));
}

enum { ALL_SPACES, ALL_LETTERS, ALL_DIGITS, ALL_ALPHANUMERIC };

static value method_all_in_class(render *r, const builtin_call *call)
{
    static bool (*const is_in_class[])(int32_t) = {character_is_space, character_is_letter, character_is_digit,
                                                   character_is_alphanumeric};
    for (str_view rest = value_text(call->self); rest.size > 0; render_charge(r, 2))
        if (!is_in_class[call->variant](utf8_next(&rest)))
            return value_bool(false);
    return value_bool(call->self.size > 0);
}

static value method_isascii(render *r, const builtin_call *call)
{
    return value_bool(string_length(r, value_text(call->self)) == call->self.size);
}

/* What the optional `start` and `end` after a first argument select. False if `start` lies past the end. */
static bool searched_part(render *r, const builtin_call *call, str_view *part)
{
    const value start = call->given[1], end = call->given[2];
    value head = call->self;
    if (value_is_given(end))
        head = access_slice(r, head, value_none(), end, value_none());
    *part = value_text(head);
    if (!value_is_given(start))
        return true;
    int64_t index = value_expect_integer(r, start);
    if (index < 0)
        index = MAX_OF(index + (int64_t)value_length(r, call->self), 0);
    const size_t length = value_length(r, head);
    if ((size_t)index > length)
        return false;
    *part = string_range(r, *part, (size_t)index, length);
    return true;
}

static bool has_affix(render *r, str_view text, str_view affix, text_side side)
{
    render_charge_bytes(r, affix.size);
    return side == SIDE_LEFT ? str_starts_with(text, affix) : str_ends_with(text, affix);
}

static value method_has_affix(render *r, const builtin_call *call)
{
    const value choices =
        call->given[0].kind == VALUE_TUPLE ? call->given[0] : value_array(VALUE_TUPLE, call->given, 1);
    str_view part;
    const bool has_part = searched_part(r, call, &part);
    for (size_t i = 0; i < choices.size; i++)
        if (has_affix(r, part, value_expect_string(r, choices.items[i]), call->variant) && has_part)
            return value_bool(true);
    return value_bool(false);
}

static value method_remove_affix(render *r, const builtin_call *call)
{
    const str_view text = value_text(call->self), affix = value_expect_string(r, call->given[0]);
    if (!has_affix(r, text, affix, call->variant))
        return call->self;
    return value_substring(
        call->self, (str_view){text.data + (call->variant == SIDE_LEFT ? affix.size : 0), text.size - affix.size});
}

static size_t find_from(render *r, str_view text, str_view needle, text_side side)
{
    return side == SIDE_LEFT ? string_find(r, text, needle) : string_find_last(r, text, needle);
}

static value method_find(render *r, const builtin_call *call)
{
    const str_view needle = value_expect_string(r, call->given[0]);
    str_view part;
    const size_t offset = searched_part(r, call, &part) ? find_from(r, part, needle, call->variant) : SIZE_MAX;
    if (offset == SIZE_MAX)
        return value_integer(-1);
    const str_view before = {call->self.text, (size_t)(part.data - call->self.text) + offset};
    render_charge_bytes(r, before.size);
    return value_integer((int64_t)characters_count(before));
}

static value method_index(render *r, const builtin_call *call)
{
    const value index = method_find(r, call);
    if (index.integer < 0)
        render_fail(r, "the string does not hold '%.*s'", STR_ARG(value_text(call->given[0])));
    return index;
}

static value method_count(render *r, const builtin_call *call)
{
    const str_view needle = value_expect_string(r, call->given[0]);
    str_view rest;
    if (!searched_part(r, call, &rest))
        return value_integer(0);
    if (needle.size == 0)
        return value_integer((int64_t)string_length(r, rest) + 1);
    int64_t count = 0;
    for (size_t offset; (offset = string_find(r, rest, needle)) != SIZE_MAX; count++)
        rest = str_skip(rest, offset + needle.size);
    return value_integer(count);
}

static value method_replace(render *r, const builtin_call *call)
{
    return string_replace(r, value_text(call->self), value_expect_string(r, call->given[0]),
                          value_expect_string(r, call->given[1]), value_integer_or(r, call->given[2], -1));
}

/* A list of unknown length, which doubles as it fills. */
typedef struct {
    value *items;
    size_t count, capacity;
} piece_list;

static piece_list start_pieces(render *r)
{
    return (piece_list){.items = heap_values(r, 4), .capacity = 4};
}

static void add_piece(render *r, piece_list *pieces, str_view piece)
{
    if (pieces->count == pieces->capacity) {
        pieces->capacity *= 2;
        pieces->items = memcpy(heap_values(r, pieces->capacity), pieces->items, pieces->count * sizeof(value));
    }
    pieces->items[pieces->count++] = value_string(piece);
}

static str_view expect_separator(render *r, value separator)
{
    if (value_expect_string(r, separator).size == 0)
        render_fail(r, "cannot split at an empty separator");
    return value_text(separator);
}

/* Cuts `rest` around `size` bytes at `offset`, and takes what lies on `side` of them. */
static str_view take_beside(str_view *rest, size_t offset, size_t size, text_side side)
{
    const str_view left = {rest->data, offset}, right = str_skip(*rest, offset + size);
    *rest = side == SIDE_LEFT ? right : left;
    return side == SIDE_LEFT ? left : right;
}

static str_view take_word(str_view *rest, text_side side)
{
    str_view others = *rest;
    while (others.size > 0) {
        const str_view character = side == SIDE_LEFT ? characters_first(others) : characters_last(others);
        if (character_is_space(character_code(character)))
            break;
        others = (str_view){others.data + (side == SIDE_LEFT ? character.size : 0), others.size - character.size};
    }
    return take_beside(rest, side == SIDE_LEFT ? rest->size - others.size : others.size, 0, side);
}

static value method_split(render *r, const builtin_call *call)
{
    const text_side side = call->variant;
    const uint64_t most_cuts = (uint64_t)value_integer_or(r, call->given[1], -1);
    str_view rest = value_text(call->self);
    piece_list pieces = start_pieces(r);
    if (value_is_given(call->given[0])) {
        const str_view separator = expect_separator(r, call->given[0]);
        for (size_t offset; pieces.count < most_cuts && (offset = find_from(r, rest, separator, side)) != SIZE_MAX;)
            add_piece(r, &pieces, take_beside(&rest, offset, separator.size, side));
        add_piece(r, &pieces, rest);
    } else {
        render_charge(r, 2 * rest.size);
        while ((rest = characters_strip(rest, NULL, side)).size > 0 && pieces.count < most_cuts)
            add_piece(r, &pieces, take_word(&rest, side));
        if (rest.size > 0)
            add_piece(r, &pieces, rest);
    }
    const value list = value_array(VALUE_LIST, pieces.items, pieces.count);
    return side == SIDE_LEFT ? list : access_slice(r, list, value_none(), value_none(), value_integer(-1));
}

static value method_splitlines(render *r, const builtin_call *call)
{
    piece_list lines = start_pieces(r);
    for (str_view rest = value_text(call->self); rest.size > 0;)
        add_piece(r, &lines, string_next_line(r, &rest, value_is_true(call->given[0])));
    return value_array(VALUE_LIST, lines.items, lines.count);
}

static value method_partition(render *r, const builtin_call *call)
{
    const str_view text = value_text(call->self);
    str_view separator = expect_separator(r, call->given[0]);
    size_t offset = find_from(r, text, separator, call->variant);
    if (offset == SIZE_MAX) {
        offset = call->variant == SIDE_LEFT ? text.size : 0;
        separator.size = 0;
    }
    value *parts = heap_values(r, 3);
    parts[0] = value_string((str_view){text.data, offset});
    parts[1] = value_string(separator);
    parts[2] = value_string(str_skip(text, offset + separator.size));
    return value_array(VALUE_TUPLE, parts, 3);
}

static value method_join(render *r, const builtin_call *call)
{
    const value sequence = value_iterate(r, call->given[0]);
    const size_t position = render_position(r);
    for (size_t i = 0; i < sequence.size; i++) {
        render_write_repeated(r, value_text(call->self), i > 0);
        render_write(r, value_expect_string(r, sequence_item(sequence, i)));
    }
    return render_take(r, position);
}

static value method_pad(render *r, const builtin_call *call)
{
    const str_view fill = call->given[1].kind == VALUE_ABSENT ? str_from(" ") : value_expect_string(r, call->given[1]);
    if (string_length(r, fill) != 1)
        render_fail(r, "the fill must be one character");
    return string_pad(r, value_text(call->self), value_expect_integer(r, call->given[0]), fill, call->variant);
}

static value method_zfill(render *r, const builtin_call *call)
{
    const str_view text = value_text(call->self);
    const bool has_sign = text.size > 0 && (text.data[0] == '+' || text.data[0] == '-');
    const int64_t width = value_expect_integer(r, call->given[0]);
    const value digits = string_pad(r, str_skip(text, has_sign), MAX_OF(width, 0) - has_sign, str_from("0"), SIDE_LEFT);
    return heap_join(r, value_string((str_view){text.data, has_sign}), digits);
}

static value method_format(render *r, const builtin_call *call)
{
    return format_with_braces(r, value_text(call->self), call->rest.positional, call->rest.named);
}

#define SEARCH(name, function, side)                                                            \
    {                                                                                           \
        name, function, .parameters = {"sub", "start", "end"}, .required = 1, .variant = (side) \
    }

/* Searched in order on every call, so the ones that templates use most come first. */
const builtin builtin_string_methods[] = {
    SEARCH("startswith", method_has_affix, SIDE_LEFT),
    SEARCH("endswith", method_has_affix, SIDE_RIGHT),
    {"split", method_split, .parameters = {"sep", "maxsplit"}, .variant = SIDE_LEFT},
    {"strip", method_strip, .parameters = {"chars"}, .variant = SIDE_BOTH},
    {"lstrip", method_strip, .parameters = {"chars"}, .variant = SIDE_LEFT},
    {"rstrip", method_strip, .parameters = {"chars"}, .variant = SIDE_RIGHT},
    {"replace", method_replace, .parameters = {"old", "new", "count"}, .required = 2},
    {"format", method_format, .is_variadic = true},
    {"join", method_join, .parameters = {"iterable"}, .required = 1},
    {"lower", method_change_case, .variant = CASE_LOWER},
    {"upper", method_change_case, .variant = CASE_UPPER},
    {"title", method_change_case, .variant = CASE_TITLE},
    {"capitalize", method_change_case, .variant = CASE_CAPITALIZED},
    SEARCH("find", method_find, SIDE_LEFT),
    SEARCH("rfind", method_find, SIDE_RIGHT),
    SEARCH("index", method_index, SIDE_LEFT),
    SEARCH("rindex", method_index, SIDE_RIGHT),
    SEARCH("count", method_count, SIDE_LEFT),
    {"rsplit", method_split, .parameters = {"sep", "maxsplit"}, .variant = SIDE_RIGHT},
    {"splitlines", method_splitlines, .parameters = {"keepends"}},
    {"partition", method_partition, .parameters = {"sep"}, .required = 1, .variant = SIDE_LEFT},
    {"rpartition", method_partition, .parameters = {"sep"}, .required = 1, .variant = SIDE_RIGHT},
    {"removeprefix", method_remove_affix, .parameters = {"prefix"}, .required = 1, .variant = SIDE_LEFT},
    {"removesuffix", method_remove_affix, .parameters = {"suffix"}, .required = 1, .variant = SIDE_RIGHT},
    {"ljust", method_pad, .parameters = {"width", "fillchar"}, .required = 1, .variant = SIDE_RIGHT},
    {"rjust", method_pad, .parameters = {"width", "fillchar"}, .required = 1, .variant = SIDE_LEFT},
    {"center", method_pad, .parameters = {"width", "fillchar"}, .required = 1, .variant = SIDE_BOTH},
    {"zfill", method_zfill, .parameters = {"width"}, .required = 1},
    {"islower", method_has_case, .variant = CASE_LOWER},
    {"isupper", method_has_case, .variant = CASE_UPPER},
    {"isspace", method_all_in_class, .variant = ALL_SPACES},
    {"isalpha", method_all_in_class, .variant = ALL_LETTERS},
    {"isdigit", method_all_in_class, .variant = ALL_DIGITS},
    {"isdecimal", method_all_in_class, .variant = ALL_DIGITS},
    {"isalnum", method_all_in_class, .variant = ALL_ALPHANUMERIC},
    {"isascii", .run = method_isascii},
    {0},
};
