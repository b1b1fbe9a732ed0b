/* Whatever the reader accepts must lie inside the file and be found by its name. */
#include <assert.h>

#include "weights/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    safetensors set = {0};
    burro_error err;
    if (safetensors_add(&set, (str_view){bytes, size}, &err) == BURRO_OK && safetensors_seal(&set, &err) == BURRO_OK) {
        for (const safetensor *tensor = set.tensors; tensor < set.tensors + set.tensor_count; tensor++) {
            assert(tensor->data >= bytes && tensor->data + tensor->bytes <= bytes + size);
            assert(safetensors_find(&set, tensor->name) == tensor);
        }
    }
    safetensors_close(&set);
    return 0;
}
