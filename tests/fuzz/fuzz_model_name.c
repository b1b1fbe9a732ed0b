/* A name that parses cannot leave the store, and means the same after it is shown. */
#include <assert.h>

#include "store/model_name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    model_name name, again;
    burro_error err;
    if (model_name_parse((str_view){(const char *)data, size}, &name, &err) != BURRO_OK)
        return 0;
    for (int part = 0; part < NAME_PART_COUNT; part++)
        assert(name.parts[part][0] != '\0' && name.parts[part][0] != '.' && !strpbrk(name.parts[part], "/\\?#% "));
    const name_text shown = model_name_text(&name);
    const burro_status status = model_name_parse(str_from(shown.text), &again, &err);
    assert(status == BURRO_OK && model_name_equal(&name, &again));
    return 0;
}
