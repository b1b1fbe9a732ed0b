/* Of a manifest that parses, nothing but 64 hexadecimal digits can become part of a path. */
#include <assert.h>

#include "store/manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    manifest model;
    burro_error err;
    if (manifest_parse((str_view){(const char *)data, size}, &model, &err) != BURRO_OK)
        return 0;
    const blob_id *const blobs[] = {&model.config, &model.weights, &model.system, &model.params, &model.template};
    for (size_t i = 0; i < COUNT_OF(blobs); i++)
        assert(!blob_is_named(blobs[i]) || strspn(blobs[i]->hash.hex, "0123456789abcdef") == 64);
    manifest_free(&model);
    return 0;
}
