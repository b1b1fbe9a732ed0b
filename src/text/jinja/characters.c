#include "text/jinja/characters.h"

#include <stdio.h>
#include <utf8proc.h>

#include "base/utf8.h"

static bool has_category(int32_t code_point, utf8proc_category_t first, utf8proc_category_t last)
{
    const utf8proc_category_t category = utf8proc_category(code_point);
    return category >= first && category <= last;
}

bool character_is_space(int32_t code_point)
{
    if (code_point < 0x80)
        return (code_point >= '\t' && code_point <= '\r') || (code_point >= 0x1c && code_point <= ' ');
    return code_point == 0x85 || has_category(code_point, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool character_is_letter(int32_t code_point)
{
    return has_category(code_point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool character_is_digit(int32_t code_point)
{
    return utf8proc_category(code_point) == UTF8PROC_CATEGORY_ND;
}

bool character_is_alphanumeric(int32_t code_point)
{
    return character_is_letter(code_point) || has_category(code_point, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool character_is_printable(int32_t code_point)
{
    return code_point == ' ' || has_category(code_point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

str_view characters_first(str_view text)
{
    size_t size = 1;
    while (size < text.size && byte_continues_character(text.data[size]))
        size++;
    return (str_view){text.data, size};
}

str_view characters_last(str_view text)
{
    size_t start = text.size - 1;
    while (start > 0 && byte_continues_character(text.data[start]))
        start--;
    return str_skip(text, start);
}

int32_t character_code(str_view character)
{
    return (uint8_t)character.data[0] < 0x80 ? character.data[0] : utf8_next(&character);
}

size_t characters_count(str_view text)
{
    const uint64_t low_bits = 0x0101010101010101;
    size_t count = text.size, i = 0;
    for (uint64_t word; i + sizeof word <= text.size; i += sizeof word) {
        memcpy(&word, text.data + i, sizeof word);
        const uint64_t continuations = (word >> 7) & ~(word >> 6) & low_bits;
        count -= (continuations * low_bits) >> 56; /* the sum of the eight bytes */
    }
    for (; i < text.size; i++)
        count -= byte_continues_character(text.data[i]);
    return count;
}

static bool is_in_set(str_view character, const str_view *set)
{
    return set ? characters_find(*set, character) != SIZE_MAX : character_is_space(character_code(character));
}

str_view characters_strip(str_view text, const str_view *set, text_side sides)
{
    while ((sides & SIDE_LEFT) && text.size > 0 && is_in_set(characters_first(text), set))
        text = str_skip(text, characters_first(text).size);
    while ((sides & SIDE_RIGHT) && text.size > 0 && is_in_set(characters_last(text), set))
        text.size -= characters_last(text).size;
    return text;
}

size_t characters_find(str_view text, str_view needle)
{
    const char *found = memmem(text.data, text.size, needle.data, needle.size);
    return found ? (size_t)(found - text.data) : SIZE_MAX;
}

character_escape character_escaped(int32_t code_point)
{
    character_escape escape;
    const char *format = code_point < 0x100 ? "\\x%02x" : code_point < 0x10000 ? "\\u%04x" : "\\U%08x";
    snprintf(escape.text, sizeof escape.text, format, (unsigned)code_point);
    return escape;
}
