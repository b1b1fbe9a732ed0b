#include "cli/piped_input.h"

#include <errno.h>
#include <stdio.h>

#include "base/limits.h"
#include "base/utf8.h"

static burro_status read_all(strbuf *bytes, burro_error *err)
{
    char block[16 << 10];
    while (!feof(stdin)) {
        strbuf_append(bytes, (str_view){block, fread(block, 1, sizeof block, stdin)});
        if (ferror(stdin))
            return error_from_errno(err, errno, "cannot read the piped input");
        if (bytes->size > LIMIT_REQUEST_BYTES)
            return error_set(err, BURRO_TOO_LARGE, "the piped input is larger than %d MiB; send a part of it",
                             LIMIT_REQUEST_BYTES >> 20);
    }
    return BURRO_OK;
}

static burro_status append_clean(strbuf *out, str_view text, burro_error *err)
{
    text.size -= utf8_unfinished_size(text); /* as `head -c` leaves it */
    for (size_t line = 1; text.size > 0;) {
        const char *start = text.data;
        const int32_t character = utf8_next(&text);
        const size_t size = (size_t)(text.data - start);
        if (character == UTF8_REPLACEMENT && size == 1)
            return error_set(err, BURRO_INVALID,
                             "line %zu of the piped input is not UTF-8; convert it with `iconv -f ENCODING -t UTF-8`",
                             line);
        if (character == '\r' && str_starts_with(text, str_from("\n")))
            continue;
        const bool ends_line = character == '\r' || character == '\n';
        line += ends_line;
        if (!ends_line || out->size > 0)
            strbuf_append(out, ends_line ? str_from("\n") : (str_view){start, size});
    }
    while (str_ends_with(strbuf_view(out), str_from("\n\n")))
        strbuf_truncate(out, out->size - 1);
    return BURRO_OK;
}

burro_status piped_input_read(strbuf *out, burro_error *err)
{
    strbuf bytes = {0};
    burro_status status = read_all(&bytes, err);
    if (status == BURRO_OK)
        status = append_clean(out, utf8_skip_bom(strbuf_view(&bytes)), err);
    strbuf_free(&bytes);
    return status;
}
