#include "base/utf8.h"

#include <utf8proc.h>

int32_t utf8_next(str_view *text)
{
    utf8proc_int32_t code_point = 0;
    const utf8proc_ssize_t size =
        utf8proc_iterate((const utf8proc_uint8_t *)text->data, (utf8proc_ssize_t)text->size, &code_point);
    *text = str_skip(*text, size > 0 ? (size_t)size : 1);
    return size > 0 ? code_point : UTF8_REPLACEMENT;
}

size_t utf8_encode(int32_t code_point, char *out)
{
    return (size_t)utf8proc_encode_char(code_point, (utf8proc_uint8_t *)out);
}

bool utf8_is_control(int32_t code_point)
{
    return utf8proc_category(code_point) == UTF8PROC_CATEGORY_CC;
}

size_t utf8_valid_size(str_view text)
{
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text.data;
    size_t valid = 0;
    while (valid < text.size) {
        const utf8proc_ssize_t size =
            bytes[valid] < 0x80
                ? 1
                : utf8proc_iterate(bytes + valid, (utf8proc_ssize_t)(text.size - valid), &(utf8proc_int32_t){0});
        if (size <= 0)
            break;
        valid += (size_t)size;
    }
    return valid;
}

void utf8_append_repaired(strbuf *out, str_view text)
{
    while (text.size > 0) {
        const size_t valid = utf8_valid_size(text);
        strbuf_append(out, valid > 0 ? (str_view){text.data, valid} : str_from("\xef\xbf\xbd"));
        text = str_skip(text, MAX_OF(valid, 1));
    }
}

size_t utf8_unfinished_size(str_view text)
{
    for (size_t back = 1; back < UTF8_MAX_BYTES && back <= text.size; back++) {
        const size_t needed = (size_t)utf8proc_utf8class[(uint8_t)text.data[text.size - back]];
        if (needed > 0)
            return needed > back ? back : 0;
    }
    return 0;
}

str_view utf8_skip_bom(str_view text)
{
    const str_view bom = str_from("\xef\xbb\xbf");
    return str_starts_with(text, bom) ? str_skip(text, bom.size) : text;
}
