#include "text/jinja/strings.h"

#include "text/jinja/render.h"

enum { SHORTEST_BOOKMARKED = 64 };

/* A string that starts where the bookmark's does is the same one, perhaps grown since. */
static string_bookmark *bookmark_in(render *r, str_view text, string_bookmark *scratch)
{
    string_bookmark *mark = text.size < SHORTEST_BOOKMARKED ? scratch : &r->bookmark;
    if (mark == scratch || mark->text.data != text.data || mark->text.size > text.size)
        *mark = (string_bookmark){.text = {text.data, 0}};
    const str_view uncounted = str_skip(text, mark->text.size);
    render_charge_bytes(r, uncounted.size);
    mark->length += characters_count(uncounted);
    mark->text = text;
    return mark;
}

size_t string_length(render *r, str_view text)
{
    string_bookmark scratch;
    return bookmark_in(r, text, &scratch)->length;
}

/* Walks to a character from the nearest known place: the start, the bookmark or the end. */
static size_t seek(render *r, string_bookmark *mark, size_t index)
{
    if (mark->length == mark->text.size)
        return index;
    if (index == 0 || index == mark->length)
        return index == 0 ? 0 : mark->text.size;
    if (index < mark->index / 2) {
        mark->index = mark->offset = 0;
    } else if (index > (mark->index + mark->length) / 2) {
        mark->index = mark->length;
        mark->offset = mark->text.size;
    }
    render_charge(r, MAX_OF(index, mark->index) - MIN_OF(index, mark->index));
    for (; mark->index < index; mark->index++)
        mark->offset += characters_first(str_skip(mark->text, mark->offset)).size;
    for (; mark->index > index; mark->index--)
        mark->offset -= characters_last((str_view){mark->text.data, mark->offset}).size;
    return mark->offset;
}

str_view string_range(render *r, str_view text, size_t start, size_t end)
{
    string_bookmark scratch, *mark = bookmark_in(r, text, &scratch);
    const size_t first = seek(r, mark, start);
    return (str_view){text.data + first, seek(r, mark, end) - first};
}

value string_characters(render *r, str_view text)
{
    const size_t count = string_length(r, text);
    value *items = heap_values(r, count);
    for (size_t i = 0; i < count; i++) {
        items[i] = value_string(characters_first(text));
        text = str_skip(text, items[i].size);
    }
    return value_array(VALUE_LIST, items, count);
}

size_t string_find(render *r, str_view text, str_view needle)
{
    const size_t offset = characters_find(text, needle);
    render_charge(r, 4 + (MIN_OF(offset, text.size) + needle.size) / 4);
    return offset;
}

size_t string_find_last(render *r, str_view text, str_view needle)
{
    for (; text.size >= needle.size; text.size--) {
        render_charge_bytes(r, needle.size);
        if (str_ends_with(text, needle))
            return text.size - needle.size;
    }
    return SIZE_MAX;
}

static bool ends_line(int32_t code_point)
{
    return (code_point >= '\n' && code_point <= '\r') || (code_point >= 0x1c && code_point <= 0x1e) ||
           code_point == 0x85 || code_point == 0x2028 || code_point == 0x2029;
}

str_view string_next_line(render *r, str_view *rest, bool keep_end)
{
    str_view line = {rest->data, 0};
    size_t end_size = 0;
    while (line.size < rest->size && end_size == 0) {
        const str_view ahead = str_skip(*rest, line.size), character = characters_first(ahead);
        if (ends_line(character_code(character)))
            end_size = str_starts_with(ahead, str_from("\r\n")) ? 2 : character.size;
        else
            line.size += character.size;
    }
    render_charge(r, 1 + line.size);
    *rest = str_skip(*rest, line.size + end_size);
    line.size += keep_end ? end_size : 0;
    return line;
}

value string_strip(render *r, value string, value set, text_side sides)
{
    const bool has_set = value_is_given(set);
    const str_view characters = has_set ? value_expect_string(r, set) : (str_view){0};
    /* Each character is looked for in the set, which is paid for ahead when the set is long. */
    render_charge(r, string.size * (characters.size / 64));
    const str_view kept = characters_strip(value_text(string), has_set ? &characters : NULL, sides);
    render_charge(r, 2 * (string.size - kept.size));
    return value_substring(string, kept);
}

value string_replace(render *r, str_view text, str_view old, str_view replacement, int64_t count)
{
    const size_t position = render_position(r);
    for (uint64_t done = 0; done < (uint64_t)count; done++) {
        size_t offset = string_find(r, text, old);
        if (old.size == 0 && done > 0) /* the empty string is found around every character */
            offset = text.size > 0 ? characters_first(text).size : SIZE_MAX;
        if (offset == SIZE_MAX)
            break;
        render_write(r, (str_view){text.data, offset});
        render_write(r, replacement);
        text = str_skip(text, offset + old.size);
    }
    if (render_position(r) == position)
        return value_string(text);
    render_write(r, text);
    return render_take(r, position);
}

value string_pad(render *r, str_view text, int64_t width, str_view fill, text_side sides)
{
    const int64_t missing = MAX_OF(width, 0) - (int64_t)string_length(r, text);
    const int64_t centered = missing / 2 + (missing & width & 1);
    const int64_t before = sides == SIDE_BOTH ? centered : sides == SIDE_LEFT ? missing : 0;
    if (missing <= 0)
        return value_string(text);
    const size_t position = render_position(r);
    render_write_repeated(r, fill, before);
    render_write(r, text);
    render_write_repeated(r, fill, missing - before);
    return render_take(r, position);
}

value string_escape(render *r, value string)
{
    static const char *const entities[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
    if (string.is_markup)
        return string;
    for (size_t i = 0; i < COUNT_OF(entities); i++)
        string = string_replace(r, value_text(string), str_from(entities[i][0]), str_from(entities[i][1]), -1);
    string.is_markup = true;
    return string;
}
