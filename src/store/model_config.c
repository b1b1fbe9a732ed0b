#include "store/model_config.h"

#include <math.h>
#include <stdlib.h>

#include "store/layout.h"
#include "weights/gguf.h"

/* Names the weights too, because Ollama may carry a config's keys over to other weights. */
#define SOURCE_KEY "burro_source"

/* By the value of general.file_type. */
static const char *const file_types[] = {
    [0] = "F32",     [1] = "F16",     [2] = "Q4_0",     [3] = "Q4_1",    [7] = "Q8_0",     [8] = "Q5_0",
    [9] = "Q5_1",    [10] = "Q2_K",   [11] = "Q3_K_S",  [12] = "Q3_K_M", [13] = "Q3_K_L",  [14] = "Q4_K_S",
    [15] = "Q4_K_M", [16] = "Q5_K_S", [17] = "Q5_K_M",  [18] = "Q6_K",   [19] = "IQ2_XXS", [20] = "IQ2_XS",
    [21] = "Q2_K_S", [22] = "IQ3_XS", [23] = "IQ3_XXS", [24] = "IQ1_S",  [25] = "IQ4_NL",  [26] = "IQ3_S",
    [27] = "IQ3_M",  [28] = "IQ2_S",  [29] = "IQ2_M",   [30] = "IQ4_XS", [31] = "IQ1_M",   [32] = "BF16",
    [36] = "TQ1_0",  [37] = "TQ2_0",  [38] = "MXFP4",
};

/* As Ollama writes it: "7B", "8.0B", "134.52M", "17K". */
static json_t *parameter_count(const gguf_file *file)
{
    static const struct {
        double scale;
        int decimals;
        const char *suffix;
    } units[] = {{1e9, 1, "B"}, {1e6, 2, "M"}, {1e3, 0, "K"}, {1, 0, ""}};
    double count = 0;
    for (size_t i = 0; i < file->tensor_count; i++) {
        const size_t *shape = file->tensors[i].shape;
        count += (double)shape[0] * (double)shape[1] * (double)shape[2] * (double)shape[3];
    }
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && count < units[unit].scale)
        unit++;
    const double value = count / units[unit].scale;
    return json_sprintf("%.*f%s", value == floor(value) ? 0 : units[unit].decimals, value, units[unit].suffix);
}

static json_t *source_entry(const blob_id *weights, const digest *source)
{
    return json_pack("{s:s, s:s}", "weights", weights->hash.hex, "made_from", source->hex);
}

static burro_status describe(json_t *config, const gguf_file *file, const blob_id *weights, const digest *source,
                             burro_error *err)
{
    str_view family = str_from("unknown");
    int64_t type = -1;
    TRY(gguf_get_string(file, "general.architecture", &family, err));
    TRY(gguf_get_integer(file, "general.file_type", &type, err));
    const char *type_name = (uint64_t)type < COUNT_OF(file_types) && file_types[type] ? file_types[type] : "unknown";
    model_name probe;
    if (!model_name_set(&probe, NAME_MODEL, family)) /* other programs print it as it is */
        return error_set(err, BURRO_CORRUPT, "its general.architecture, \"%.*s\", is not a name", STR_ARG(family));
    const char *family_name = probe.parts[NAME_MODEL];
    /* Docker's format demands the last three; Ollama gives them these values on every machine. */
    json_object_update_new(config,
                           json_pack("{s:s, s:s, s:[s], s:o, s:s, s:o, s:s, s:s, s:{s:s, s:[s]}}", "model_format",
                                     "gguf", "model_family", family_name, "model_families", family_name, "model_type",
                                     parameter_count(file), "file_type", type_name, SOURCE_KEY,
                                     source_entry(weights, source), "architecture", "amd64", "os", "linux", "rootfs",
                                     "type", "layers", "diff_ids", digest_spell(&weights->hash).text));
    return BURRO_OK;
}

burro_status model_config_describe(json_t *config, const char *root, const blob_id *weights, const digest *source,
                                   burro_error *err)
{
    char *path = layout_blob(root, &weights->hash);
    gguf_file *file = NULL;
    burro_status status = gguf_open((const char *const[]){path}, 1, &file, err);
    if (status == BURRO_OK)
        status = describe(config, file, weights, source, err);
    gguf_close(file);
    free(path);
    return status;
}

bool model_config_has_source(const json_t *config, const blob_id *weights, const digest *source)
{
    json_t *expected = source_entry(weights, source);
    const bool same = json_equal(json_object_get(config, SOURCE_KEY), expected);
    json_decref(expected);
    return same;
}
