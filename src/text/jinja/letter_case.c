/* Unicode's full case mappings, which Python uses, derived from utf8proc's simple mappings and its case folding. */
#include <utf8proc.h>

#include "base/utf8.h"
#include "text/jinja/render.h"
#include "text/jinja/strings.h"

enum { CAPITAL_DOTTED_I = 0x130, COMBINING_DOT = 0x307, CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
enum { SUBSCRIPT_IOTA = 0x345, SMALL_IOTA = 0x3b9, LONGEST_FOLDING = 3, STEPS_PER_BYTE = 4 };

static bool is_lower(int32_t code_point)
{
    return utf8proc_category(code_point) == UTF8PROC_CATEGORY_LL || utf8proc_islower(code_point);
}

static bool is_upper(int32_t code_point)
{
    return utf8proc_category(code_point) == UTF8PROC_CATEGORY_LU || utf8proc_isupper(code_point);
}

static bool is_cased(int32_t code_point)
{
    return is_lower(code_point) || is_upper(code_point) || utf8proc_category(code_point) == UTF8PROC_CATEGORY_LT;
}

/* What may stand inside a word without ending it. */
static bool is_case_ignorable(int32_t code_point)
{
    const utf8proc_category_t category = utf8proc_category(code_point);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_LM || category == UTF8PROC_CATEGORY_SK || code_point == '\'' ||
           code_point == '.' || code_point == ':' || code_point == 0xb7 || code_point == 0x2018 || code_point == 0x2019;
}

static bool starts_with_cased(str_view text)
{
    while (text.size > 0) {
        const int32_t code_point = utf8_next(&text);
        if (!is_case_ignorable(code_point))
            return is_cased(code_point);
    }
    return false;
}

static bool ends_with_cased(str_view text)
{
    for (; text.size > 0; text.size -= characters_last(text).size) {
        const int32_t code_point = character_code(characters_last(text));
        if (!is_case_ignorable(code_point))
            return is_cased(code_point);
    }
    return false;
}

static void write_lower(render *r, int32_t code_point, str_view before, str_view after)
{
    const bool is_final = code_point == CAPITAL_SIGMA && ends_with_cased(before) && !starts_with_cased(after);
    render_write_character(r, is_final ? FINAL_SIGMA : utf8proc_tolower(code_point));
    if (code_point == CAPITAL_DOTTED_I)
        render_write_character(r, COMBINING_DOT);
}

/* A letter with no capital of its own, such as a sharp s or a ligature, becomes the capitals of its folding. */
static void write_capital(render *r, int32_t code_point, bool is_title)
{
    int32_t folded[LONGEST_FOLDING];
    const utf8proc_ssize_t count =
        code_point < 0x80 || utf8proc_category(code_point) == UTF8PROC_CATEGORY_LU
            ? 1
            : utf8proc_decompose_char(code_point, folded, LONGEST_FOLDING, UTF8PROC_CASEFOLD, NULL);
    const bool expands = count > 1 && count <= LONGEST_FOLDING;
    const bool keeps_iota = is_title && expands && folded[count - 1] == SMALL_IOTA;
    if (!expands || (keeps_iota && utf8proc_category(utf8proc_totitle(code_point)) == UTF8PROC_CATEGORY_LT)) {
        render_write_character(r, is_title ? utf8proc_totitle(code_point) : utf8proc_toupper(code_point));
        return;
    }
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        if (is_title && i > 0 && is_cased(folded[0]))
            render_write_character(r, folded[i] == SMALL_IOTA ? SUBSCRIPT_IOTA : folded[i]);
        else
            render_write_character(r, utf8proc_toupper(folded[i]));
    }
}

static bool next_is_capital(letter_case wanted, int32_t previous)
{
    if (wanted == CASE_JINJA_TITLE)
        return character_is_space(previous) || (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
    return wanted == CASE_TITLE ? !is_cased(previous) : wanted == CASE_UPPER;
}

value string_change_case(render *r, value string, letter_case wanted)
{
    render_charge(r, (size_t)string.size * STEPS_PER_BYTE);
    const size_t position = render_position(r);
    bool is_capital = wanted != CASE_LOWER;
    for (str_view rest = value_text(string); rest.size > 0;) {
        const str_view before = {string.text, string.size - rest.size};
        const int32_t code_point = utf8_next(&rest);
        if (is_capital)
            write_capital(r, code_point, wanted == CASE_TITLE || wanted == CASE_CAPITALIZED);
        else
            write_lower(r, code_point, before, rest);
        is_capital = next_is_capital(wanted, code_point);
    }
    value changed = render_take(r, position);
    changed.is_markup = string.is_markup && wanted != CASE_JINJA_TITLE;
    return changed;
}

bool string_has_case(render *r, str_view text, letter_case wanted)
{
    render_charge(r, text.size * STEPS_PER_BYTE);
    bool has_letter = false;
    while (text.size > 0) {
        const int32_t code_point = utf8_next(&text);
        if (wanted == CASE_LOWER ? is_lower(code_point) : is_upper(code_point))
            has_letter = true;
        else if (is_cased(code_point))
            return false;
    }
    return has_letter;
}
