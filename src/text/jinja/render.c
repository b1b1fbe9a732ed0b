#include "text/jinja/render.h"

#include "base/utf8.h"

static void check_room(render *r, size_t size, size_t count)
{
    if (MULTIPLY_OVERFLOWS(size, count, &size) || size > r->out_limit - r->out->size)
        guard_fail(&r->guard, BURRO_TOO_LARGE, "the output is larger than %d MiB", LIMIT_TEMPLATE_OUTPUT_BYTES >> 20);
}

void render_write(render *r, str_view text)
{
    check_room(r, text.size, 1);
    render_charge_bytes(r, text.size);
    strbuf_append(r->out, text);
}

void render_write_repeated(render *r, str_view text, int64_t count)
{
    if (text.size == 0 || count <= 0)
        return;
    check_room(r, text.size, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        render_write(r, text);
}

void render_write_character(render *r, int32_t code_point)
{
    char bytes[UTF8_MAX_BYTES];
    render_write(r, (str_view){bytes, utf8_encode(code_point, bytes)});
}

value render_take(render *r, size_t position)
{
    const str_view written = str_skip(strbuf_view(r->out), position);
    const char *copy = memcpy(heap_allocate(r, written.size), written.data, written.size);
    strbuf_truncate(r->out, position);
    return value_string((str_view){copy, written.size});
}
