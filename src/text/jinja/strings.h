/* Operations on strings that operators, filters and methods share. Lengths and indices count characters. */
#pragma once

#include "text/jinja/characters.h"
#include "text/jinja/value.h"

size_t string_length(render *r, str_view text);

/* Characters `start` up to `end`, where start <= end <= the length. */
str_view string_range(render *r, str_view text, size_t start, size_t end);

/* A list of strings of one character. */
value string_characters(render *r, str_view text);

/* The byte offset of the first or last `needle`, or SIZE_MAX. */
size_t string_find(render *r, str_view text, str_view needle);
size_t string_find_last(render *r, str_view text, str_view needle);

/* Takes a line off `rest`, which is not empty. Python knows eleven line ends. */
str_view string_next_line(render *r, str_view *rest, bool keep_end);

/* `set` is a string, or not given for white space. */
value string_strip(render *r, value string, value set, text_side sides);

/* A negative `count` replaces all. */
value string_replace(render *r, str_view text, str_view old, str_view replacement, int64_t count);

/* Puts `fill` on `sides` until the text is `width` long. */
value string_pad(render *r, str_view text, int64_t width, str_view fill, text_side sides);

/* Markup with HTML's special characters escaped, unless `string` is markup already. */
value string_escape(render *r, value string);

typedef enum {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZED,
    CASE_TITLE,       /* str.title: a word is a run of letters that have case */
    CASE_JINJA_TITLE, /* the title filter: a word starts after white space, a hyphen or an opening bracket */
} letter_case;

value string_change_case(render *r, value string, letter_case wanted);

/* str.islower and str.isupper. */
bool string_has_case(render *r, str_view text, letter_case wanted);
