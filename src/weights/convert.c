#include "weights/convert.h"

#include "base/memory.h"
#include "weights/convert_pooling.h"
#include "weights/convert_stream.h"
#include "weights/convert_vocabulary.h"

typedef struct {
    source_config config;
    safetensors sources;
    convert_plan plan;
    gguf_writer *writer;
    strbuf header;
} conversion;

burro_status convert_check_config(const char *folder, burro_error *err)
{
    source_config config;
    return source_config_read(folder, &config, err);
}

burro_status convert_check_tokenizer(const char *folder, burro_error *err)
{
    source_config config;
    TRY(source_config_read(folder, &config, err));
    gguf_writer *unused = gguf_writer_create();
    const burro_status status = convert_vocabulary(folder, config.extents[EXTENT_VOCABULARY], unused, err);
    gguf_writer_destroy(unused);
    return status;
}

/* Validates the folder and builds all that precedes the plan's first piece. */
static burro_status prepare(const char *folder, quantize_mix mix, conversion *c, burro_error *err)
{
    const source_config *config = &c->config;
    TRY(source_config_read(folder, &c->config, err));
    TRY(safetensors_open(folder, &c->sources, err));
    c->config.keeps_prediction_head = convert_plan_finds_prediction_head(config, &c->sources);
    source_config_add_keys(config, c->writer);
    TRY(convert_pooling(folder, &c->config, &c->sources, c->writer, err));
    /* The tensors that have no source come first, and are written with the header. */
    const size_t pairs = config->rope_dimensions / 2;
    for (size_t i = 0; i < config->rope_factor_sets; i++)
        gguf_writer_add_tensor(c->writer, config->rope_factors[i].name, TYPE_F32, &pairs, 1);
    TRY(convert_plan_tensors(config, &c->sources, mix, c->writer, &c->plan, err));
    gguf_writer_add_string(c->writer, "general.type", str_from("model"));
    gguf_writer_add_u32(c->writer, "general.file_type", quantize_mix_file_type(mix, c->plan.matrix_type));
    gguf_writer_add_u32(c->writer, "general.quantization_version", QUANTIZATION_VERSION);
    TRY(convert_vocabulary(folder, config->extents[EXTENT_VOCABULARY], c->writer, err));

    gguf_writer_header(c->writer, &c->header);
    const size_t factors_size = ROUND_UP(pairs * sizeof(float), GGUF_DEFAULT_ALIGNMENT);
    for (size_t i = 0; i < config->rope_factor_sets; i++)
        strbuf_append(&c->header, (str_view){(const char *)config->rope_factors[i].values, factors_size});
    return BURRO_OK;
}

burro_status convert_folder(const char *folder, quantize_mix mix, byte_sink out, progress_sink progress,
                            burro_error *err)
{
    conversion c = {.writer = gguf_writer_create()};
    char *stage = str_format("converting to %s", mix == QUANTIZE_NONE ? "GGUF" : quantize_mix_name(mix));
    burro_status status = prepare(folder, mix, &c, err);
    if (status == BURRO_OK)
        status = out.write(out.user, c.header.data, c.header.size, err);
    if (status == BURRO_OK)
        status = convert_stream(&c.plan, out, progress, stage, err);
    free(stage);
    strbuf_free(&c.header);
    gguf_writer_destroy(c.writer);
    free(c.plan.pieces);
    safetensors_close(&c.sources);
    return status;
}
