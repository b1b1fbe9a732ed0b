/* Any source compiles or is refused; any template renders valid UTF-8, or fails and leaves the output as it was. */
#include <assert.h>

#include "text/jinja/jinja.h"

enum { STEP_LIMIT = 100000 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    jinja_template *template = NULL;
    burro_error err;
    if (jinja_compile((str_view){(const char *)data, size}, &template, &err) != BURRO_OK)
        return 0;
    json_t *variables = json_pack("{s:[{s:s, s:s}], s:{s:[i, f, n, b]}}", "messages", "role", "user", "content",
                                  " Grüße,\n世界 ", "d", "a", 1, 0.5, true);
    strbuf out = {0};
    const burro_status status = jinja_render(template, variables, STEP_LIMIT, &out, &err);
    json_t *text = json_stringn(strbuf_view(&out).data, out.size);
    assert(status == BURRO_OK ? text != NULL : out.size == 0);
    json_decref(text);
    strbuf_free(&out);
    json_decref(variables);
    jinja_destroy(template);
    return 0;
}
