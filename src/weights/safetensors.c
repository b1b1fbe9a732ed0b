/* A file is the size of its header as a u64, the header as a JSON object of tensors, and their bytes. */
#include "weights/safetensors.h"

#include <jansson.h>

#include "base/limits.h"
#include "base/memory.h"
#include "base/utf8.h"

/* Fills `sizes` from a JSON array of at most `capacity` whole numbers. */
static bool read_sizes(const json_t *array, size_t *sizes, size_t capacity)
{
    if (!json_is_array(array) || json_array_size(array) > capacity)
        return false;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        if (!json_is_integer(item) || json_integer_value(item) < 0)
            return false;
        sizes[i] = (size_t)json_integer_value(item);
    }
    return true;
}

static bool find_float_type(const char *dtype, weight_type *type)
{
    static const weight_type floats[] = {TYPE_F32, TYPE_F16, TYPE_BF16};
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        if (strcmp(dtype, weight_traits_of(floats[i])->name) == 0) {
            *type = floats[i];
            return true;
        }
    }
    return false;
}

static bool size_fits_shape(const safetensor *tensor)
{
    size_t bytes = weights_bytes(tensor->type, 1);
    for (size_t i = 0; i < tensor->dimensions; i++) {
        if (MULTIPLY_OVERFLOWS(bytes, tensor->shape[i], &bytes))
            return false;
    }
    return bytes == tensor->bytes;
}

static burro_status add_tensor(safetensors *set, const char *name, const json_t *entry, str_view data, burro_error *err)
{
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape"), *offsets = json_object_get(entry, "data_offsets");
    safetensor tensor = {.dimensions = json_array_size(shape)};
    size_t range[2] = {0};
    if (!dtype || !read_sizes(shape, tensor.shape, SAFETENSORS_MAX_DIMENSIONS) || json_array_size(offsets) != 2 ||
        !read_sizes(offsets, range, 2) || range[0] > range[1])
        return error_set(err, BURRO_CORRUPT,
                         "the file is garbled: the tensor %.200s has no valid type, shape and place", name);
    if (range[1] > data.size)
        return error_set(err, BURRO_CORRUPT,
                         "the file is cut short: it ends before the tensor %.200s does; download it again", name);
    tensor.data = data.data + range[0];
    tensor.bytes = range[1] - range[0];
    tensor.is_float = find_float_type(dtype, &tensor.type);
    if (tensor.is_float && !size_fits_shape(&tensor))
        return error_set(err, BURRO_CORRUPT,
                         "the file is garbled: the size of the tensor %.200s does not fit its shape", name);
    if (set->tensor_count == LIMIT_SAFETENSORS_TENSORS)
        return error_set(err, BURRO_TOO_LARGE, "the model has more than %d tensors", LIMIT_SAFETENSORS_TENSORS);
    tensor.name = arena_copy(&set->names, str_from(name)).data;
    tensor.dtype = arena_copy(&set->names, str_from(dtype)).data;
    ARRAY_RESERVE(set->tensors, set->tensor_capacity, set->tensor_count + 1);
    set->tensors[set->tensor_count++] = tensor;
    return BURRO_OK;
}

static burro_status add_tensors(safetensors *set, json_t *header, str_view data, burro_error *err)
{
    size_t total = 0;
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        TRY(add_tensor(set, name, entry, data, err));
        total += set->tensors[set->tensor_count - 1].bytes;
        /* Otherwise a small file could be converted into one of any size. */
        if (total > data.size)
            return error_set(err, BURRO_CORRUPT, "the file is garbled: its tensors overlap");
    }
    return BURRO_OK;
}

static const char *describe_wrong_file(str_view bytes)
{
    str_view text = utf8_skip_bom((str_view){bytes.data, MIN_OF(bytes.size, 1024)});
    while (text.size > 0 && (unsigned char)text.data[0] <= ' ')
        text = str_skip(text, 1);
    if (bytes.size == 0)
        return "it is empty; download it again";
    if (str_starts_with(text, str_from("version https://git-lfs")))
        return "it is a Git LFS pointer; run `git lfs pull` to get the real file";
    if (str_starts_with(text, str_from("<")))
        return "it is a web page; download the file itself, not the page that links to it";
    return "it has no header; download it again";
}

burro_status safetensors_add(safetensors *set, str_view bytes, burro_error *err)
{
    uint64_t header_size = UINT64_MAX;
    if (bytes.size >= sizeof header_size)
        memcpy(&header_size, bytes.data, sizeof header_size);
    /* Any text, read as a size, is far past this. */
    if (header_size > UINT32_MAX)
        return error_set(err, BURRO_CORRUPT, "this is not a safetensors file: %s", describe_wrong_file(bytes));
    const str_view rest = str_skip(bytes, sizeof header_size);
    if (header_size > LIMIT_SAFETENSORS_HEADER_BYTES)
        return error_set(err, BURRO_TOO_LARGE, "it claims a header of %s, and the limit is %s",
                         str_size(header_size).text, str_size(LIMIT_SAFETENSORS_HEADER_BYTES).text);
    if (header_size > rest.size)
        return error_set(err, BURRO_CORRUPT, "the file is cut short: it ends inside its header; download it again");

    json_t *header = json_loadb(rest.data, header_size, JSON_REJECT_DUPLICATES, NULL);
    const burro_status status =
        json_is_object(header)
            ? add_tensors(set, header, str_skip(rest, header_size), err)
            : error_set(err, BURRO_CORRUPT, "the file is garbled: its header is not valid JSON; download it again");
    json_decref(header);
    return status;
}

static int compare_tensors(const void *a, const void *b)
{
    return strcmp(((const safetensor *)a)->name, ((const safetensor *)b)->name);
}

burro_status safetensors_seal(safetensors *set, burro_error *err)
{
    if (set->tensor_count == 0)
        return error_set(err, BURRO_CORRUPT, "the safetensors files hold no tensors");
    qsort(set->tensors, set->tensor_count, sizeof *set->tensors, compare_tensors);
    for (size_t i = 1; i < set->tensor_count; i++) {
        if (compare_tensors(&set->tensors[i - 1], &set->tensors[i]) == 0)
            return error_set(err, BURRO_CORRUPT, "the tensor %.200s is in two files; keep one copy of the weights",
                             set->tensors[i].name);
    }
    return BURRO_OK;
}

const safetensor *safetensors_find(const safetensors *set, const char *name)
{
    const safetensor wanted = {.name = name};
    return bsearch(&wanted, set->tensors, set->tensor_count, sizeof wanted, compare_tensors);
}

void safetensors_close(safetensors *set)
{
    for (size_t i = 0; i < set->file_count; i++)
        os_unmap_file(&set->files[i]);
    free(set->files);
    free(set->tensors);
    arena_free(&set->names);
    *set = (safetensors){0};
}
