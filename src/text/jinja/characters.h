/* Python's view of characters, on UTF-8. Nothing here allocates or fails. */
#pragma once

#include "base/str.h"

bool character_is_space(int32_t code_point);
bool character_is_letter(int32_t code_point);
bool character_is_digit(int32_t code_point);
bool character_is_alphanumeric(int32_t code_point);
bool character_is_printable(int32_t code_point);

static inline bool byte_continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The first and the last character of `text`, which is not empty. */
str_view characters_first(str_view text);
str_view characters_last(str_view text);
int32_t character_code(str_view character);
size_t characters_count(str_view text);

typedef enum { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 } text_side;

/* Drops the characters that are in `set` from the ends. Without a set, drops white space. */
str_view characters_strip(str_view text, const str_view *set, text_side sides);

/* The offset of the first `needle` in `text`, or SIZE_MAX. Takes linear time. */
size_t characters_find(str_view text, str_view needle);

/* A character as Python spells it in ASCII: \xe9, \u20ac or \U0001f600. */
typedef struct {
    char text[12];
} character_escape;
character_escape character_escaped(int32_t code_point);
