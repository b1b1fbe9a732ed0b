#include "weights/convert_config.h"

#include <stdio.h>
#include <strings.h>

#include "base/memory.h"
#include "weights/convert_settings.h"

static burro_status find_family(const json_t *json, const source_family **found, burro_error *err)
{
    const char *model_type = text_or(setting(json, "model_type"), NULL);
    const char *class_name = text_or(json_array_get(setting(json, "architectures"), 0), NULL);
    if (!model_type && !class_name)
        return error_set(err, BURRO_CORRUPT, "model_type is missing, so this is not a transformers model");
    strbuf known = {0};
    for (const source_family *family = source_families; family->model_type; family++) {
        if ((!model_type || strcmp(model_type, family->model_type) == 0) &&
            (!class_name || strcasecmp(class_name, family->class_name) == 0)) {
            *found = family;
            strbuf_free(&known);
            return BURRO_OK;
        }
        strbuf_format(&known, "%s%s", known.size > 0 ? ", " : "", family->class_name);
    }
    error_write(err, BURRO_UNSUPPORTED,
                "the architecture %.100s (model_type %.100s) is not supported; burro converts %s",
                class_name ? class_name : model_type, model_type ? model_type : "absent", known.data);
    strbuf_free(&known);
    return BURRO_UNSUPPORTED;
}

static burro_status check_unquantized(const json_t *json, const source_family *family, burro_error *err)
{
    const json_t *method = setting(json, "quantization_config");
    const bool is_kept =
        family->parts & PART_MXFP4 && strcmp(text_or(setting(method, "quant_method"), ""), "mxfp4") == 0;
    if (is_kept || (!method && !setting(json, "quantization")))
        return BURRO_OK;
    return error_set(err, BURRO_UNSUPPORTED,
                     "the checkpoint is already quantised (%.100s); use the original F32, F16 or BF16 weights, or a "
                     "GGUF version",
                     text_or(setting(method, "quant_method"), "by an unnamed method"));
}

static burro_status check_activation(const json_t *json, const family_scheme *scheme, burro_error *err)
{
    const char *name = text_or(setting(json, scheme->activation_key), scheme->activations[0]);
    for (size_t i = 0; i < COUNT_OF(scheme->activations) && scheme->activations[i]; i++) {
        if (strcmp(name, scheme->activations[i]) == 0)
            return BURRO_OK;
    }
    return error_set(err, BURRO_UNSUPPORTED, "%s is %.100s, and burro runs this family only with %s",
                     scheme->activation_key, name, scheme->activations[0]);
}

/* "vision" lets only the tokens of an image see ahead. */
static burro_status check_direction(const json_t *json, const family_scheme *scheme, burro_error *err)
{
    const char *key = "use_bidirectional_attention", *scope = text_or(setting(json, key), NULL);
    if (!scope)
        return require_flag(json, key, scheme->is_encoder, err);
    return strcmp(scope, "vision") == 0 ? BURRO_OK : refuse("use_bidirectional_attention for text", err);
}

static burro_status read_sizes(const json_t *json, source_config *config, burro_error *err)
{
    const family_scheme *scheme = config->family->scheme;
    size_t *extents = config->extents;
    TRY(read_size(json, "vocab_size", LIMIT_VOCABULARY, &extents[EXTENT_VOCABULARY], err));
    TRY(read_size(json, scheme->width_key, LIMIT_WIDTH, &extents[EXTENT_WIDTH], err));
    TRY(read_size(json, scheme->layers_key, LIMIT_LAYERS, &config->layers, err));
    TRY(read_size(json, scheme->heads_key, extents[EXTENT_WIDTH], &config->heads, err));
    TRY(read_size(json, scheme->context_key, LIMIT_CONTEXT, &extents[EXTENT_CONTEXT], err));
    extents[EXTENT_FEED_FORWARD] = scheme->default_feed_forward_ratio * extents[EXTENT_WIDTH];
    TRY(read_size(json, scheme->feed_forward_key, LIMIT_WIDTH, &extents[EXTENT_FEED_FORWARD], err));

    extents[EXTENT_ONE] = 1;
    extents[EXTENT_GATE_AND_UP] = 2 * extents[EXTENT_FEED_FORWARD];

    config->kv_heads = config->heads;
    TRY(read_size(json, "num_key_value_heads", config->heads, &config->kv_heads, err));
    if (config->heads % config->kv_heads != 0)
        return error_set(err, BURRO_CORRUPT, "%s is not a multiple of num_key_value_heads", scheme->heads_key);
    extents[EXTENT_HEAD] = config->family->default_head_size;
    if (extents[EXTENT_HEAD] == 0)
        extents[EXTENT_HEAD] = extents[EXTENT_WIDTH] / config->heads;
    TRY(read_size(json, "head_dim", LIMIT_HEAD_SIZE, &extents[EXTENT_HEAD], err));
    extents[EXTENT_QUERIES] = config->heads * extents[EXTENT_HEAD];
    extents[EXTENT_KEYS] = config->kv_heads * extents[EXTENT_HEAD];
    extents[EXTENT_QKV] = extents[EXTENT_QUERIES] + 2 * extents[EXTENT_KEYS];
    if (extents[EXTENT_QUERIES] > LIMIT_WIDTH)
        return error_set(err, BURRO_TOO_LARGE, "the heads together are wider than %d", LIMIT_WIDTH);
    return BURRO_OK;
}

static burro_status read_biases(const json_t *json, source_config *config, burro_error *err)
{
    if (!config->family->optional_biases)
        return config->parts & PART_QK_NORM ? require_flag(json, "attention_bias", false, err) : BURRO_OK;
    bool attention = false, mlp = false;
    TRY(read_flag(json, "attention_bias", &attention, err));
    TRY(read_flag(json, "mlp_bias", &mlp, err));
    config->parts |= (attention ? PART_QKV_BIAS | PART_OUTPUT_BIAS : 0) | (mlp ? PART_MLP_BIAS : 0);
    return BURRO_OK;
}

static burro_status read_experts(const json_t *json, source_config *config, burro_error *err)
{
    size_t *extents = config->extents, sparse_step = 1;
    const char *count_key = setting(json, "num_local_experts") ? "num_local_experts" : "num_experts";
    TRY(read_size(json, count_key, LIMIT_EXPERTS, &extents[EXTENT_EXPERTS], err));
    TRY(read_size(json, "num_experts_per_tok", extents[EXTENT_EXPERTS], &config->experts_used, err));
    config->normalize_expert_weights = config->parts & PART_MIXTRAL_EXPERTS;
    if (config->parts & PART_MIXTRAL_EXPERTS)
        return BURRO_OK;
    TRY(read_size(json, "moe_intermediate_size", LIMIT_WIDTH, &extents[EXTENT_EXPERT_WIDTH], err));
    TRY(read_flag(json, "norm_topk_prob", &config->normalize_expert_weights, err));
    TRY(read_size(json, "decoder_sparse_step", LIMIT_LAYERS, &sparse_step, err));
    if (sparse_step > 1 || json_array_size(setting(json, "mlp_only_layers")) > 0)
        return refuse("experts in only some layers (decoder_sparse_step, mlp_only_layers)", err);
    return BURRO_OK;
}

static size_t count_windowed_layers(const json_t *json, const source_config *config)
{
    const window_rule rule = config->family->window;
    if (rule == WINDOW_NEVER || json_is_null(json_object_get(json, "sliding_window")) ||
        (rule != WINDOW_ALL_LAYERS && !json_is_true(setting(json, "use_sliding_window"))))
        return 0;
    const json_t *types = setting(json, "layer_types"), *first = setting(json, "max_window_layers");
    const double first_layer = rule != WINDOW_IF_ENABLED_IN_UPPER ? 0 : first ? json_number_value(first) : 28;
    size_t count = 0;
    for (size_t i = 0; i < config->layers; i++) {
        const char *type = text_or(json_array_get(types, i), NULL);
        count += type ? strcmp(type, "sliding_attention") == 0 : (double)i >= first_layer;
    }
    return count;
}

static burro_status read_window(const json_t *json, source_config *config, burro_error *err)
{
    if (config->family->window == WINDOW_PERIODIC)
        return BURRO_OK; /* the family reads it */
    const size_t windowed = count_windowed_layers(json, config);
    if (windowed == 0)
        return BURRO_OK;
    size_t window = 4096;
    TRY(read_size(json, "sliding_window", INT32_MAX, &window, err));
    if (window >= config->extents[EXTENT_CONTEXT])
        return BURRO_OK;
    config->window = window;
    if (windowed < config->layers)
        return refuse("a sliding window in only some layers", err);
    return config->family->window == WINDOW_ALL_LAYERS ? BURRO_OK : refuse("use_sliding_window set to true", err);
}

/* A model that also sees images keeps the settings of its text model apart. */
static json_t *text_settings(json_t *whole)
{
    json_t *text = setting(whole, "text_config");
    const str_view type = str_from(text_or(setting(whole, "model_type"), ""));
    const bool is_qwen = str_is(type, "qwen3_5") || str_is(type, "qwen3_5_moe");
    if (!json_is_object(text) || (!str_is(type, "mistral3") && !str_starts_with(type, str_from("gemma")) && !is_qwen))
        return whole;
    json_object_del(text, "architectures");
    /* Where the checkpoint has a head of its own, that is kept. */
    json_object_set_new(text, "tie_word_embeddings", json_true());
    return text;
}

static burro_status read_encoder(const json_t *json, source_config *config, burro_error *err)
{
    config->extents[EXTENT_LABELS] = 1;
    config->extents[EXTENT_SEGMENTS] = 2;
    TRY(read_size(json, "type_vocab_size", LIMIT_WIDTH, &config->extents[EXTENT_SEGMENTS], err));
    TRY(require_flag(json, "is_decoder", false, err));
    if (strcmp(text_or(setting(json, "position_embedding_type"), "absolute"), "absolute") != 0)
        return refuse("a position_embedding_type other than absolute", err);
    if (config->parts & PART_CLASSIFIER && json_object_size(setting(json, "id2label")) != 1)
        return refuse("several labels (id2label); a cross-encoder has one", err);
    return BURRO_OK;
}

static burro_status read_config(json_t *whole, source_config *config, burro_error *err)
{
    json_t *json = text_settings(whole);
    TRY(find_family(json, &config->family, err));
    TRY(check_unquantized(whole, config->family, err));
    if (config->family->defaults)
        json_object_update_missing_new(json, json_loads(config->family->defaults, 0, NULL));
    const family_scheme *scheme = config->family->scheme;
    config->parts = PART_ALWAYS | config->family->parts;
    config->epsilon = scheme->default_epsilon;
    config->tied = scheme->default_tied;
    TRY(check_activation(json, scheme, err));
    TRY(require_flag(json, "scale_attn_weights", true, err));
    TRY(require_flag(json, "scale_attn_by_inverse_layer_idx", false, err));
    TRY(require_flag(json, "add_cross_attention", false, err));
    TRY(check_direction(json, scheme, err));
    TRY(require_flag(json, "qk_layernorm", false, err));
    TRY(read_sizes(json, config, err));
    config->extents[EXTENT_TWO_WIDTHS] = 2 * config->extents[EXTENT_WIDTH];
    TRY(read_positive(json, scheme->epsilon_key, &config->epsilon, err));
    TRY(read_flag(json, "tie_word_embeddings", &config->tied, err));
    TRY(read_biases(json, config, err));
    if (scheme->is_encoder)
        TRY(read_encoder(json, config, err));
    TRY(read_window(json, config, err));
    if (config->parts & (PART_EXPERTS | PART_MIXTRAL_EXPERTS))
        TRY(read_experts(json, config, err));
    for (const copied_number *number = config->family->numbers; number && number->source; number++)
        TRY(copy_number(json, *number, 1, config, err));
    if (scheme->rope)
        TRY(source_config_read_rope(json, config, err));
    return scheme->read_own ? scheme->read_own(json, config, err) : BURRO_OK;
}

burro_status source_config_read(const char *folder, source_config *config, burro_error *err)
{
    *config = (source_config){0};
    json_t *json = NULL;
    char *path = str_format("%s/config.json", folder);
    burro_status status = json_read_object(path, &json, err);
    if (status == BURRO_NOT_FOUND)
        error_write(err, status, "the folder has no config.json; give a Hugging Face model's folder or a GGUF file");
    if (status == BURRO_OK && read_config(json, config, err) != BURRO_OK)
        status = error_prefix(err, "config.json");
    json_decref(json);
    free(path);
    return status;
}

gguf_key source_config_key(const source_config *config, const char *name)
{
    gguf_key key;
    snprintf(key.text, sizeof key.text, "%s.%s", config->family->architecture, name);
    return key;
}

source_config source_config_of_layer(const source_config *config, size_t layer)
{
    source_config own = *config;
    if (config->family->scheme->adapt_to_layer)
        config->family->scheme->adapt_to_layer(&own, layer);
    return own;
}

static void add_sizes_of_layers(const source_config *config, gguf_writer *writer)
{
    int32_t widths[LIMIT_LAYERS], kv_heads[LIMIT_LAYERS];
    for (size_t i = 0; i < config->layers; i++) {
        const source_config own = source_config_of_layer(config, i);
        widths[i] = (int32_t)own.extents[EXTENT_FEED_FORWARD];
        kv_heads[i] = (int32_t)own.kv_heads;
    }
    gguf_writer_add_numbers(writer, source_config_key(config, "feed_forward_length").text, GGUF_I32, widths,
                            config->layers);
    gguf_writer_add_numbers(writer, source_config_key(config, "attention.head_count_kv").text, GGUF_I32, kv_heads,
                            config->layers);
}

void source_config_add_keys(const source_config *config, gguf_writer *writer)
{
    const family_scheme *scheme = config->family->scheme;
    const size_t *extents = config->extents;
    const struct {
        const char *name;
        size_t value; /* 0 leaves the key out */
    } sizes[] = {
        {"block_count", config->layers + config->keeps_prediction_head},
        {"nextn_predict_layers", config->keeps_prediction_head},
        {"context_length", extents[EXTENT_CONTEXT]},
        {"embedding_length", extents[EXTENT_WIDTH]},
        {"feed_forward_length", scheme->adapt_to_layer ? 0 : extents[EXTENT_FEED_FORWARD]},
        {"vocab_size", extents[EXTENT_VOCABULARY]},
        {"attention.head_count", config->heads},
        {"attention.head_count_kv", scheme->adapt_to_layer ? 0 : config->kv_heads},
        {"attention.key_length", extents[EXTENT_HEAD]},
        {"attention.value_length", extents[config->parts & PART_LATENT ? EXTENT_LATENT : EXTENT_HEAD]},
        {"attention.sliding_window", config->window},
        {"attention.sliding_window_pattern", config->window_period},
        {"rope.dimension_count", config->rope_dimensions},
        {"rope.scaling.original_context_length", config->original_context},
        {"expert_count", extents[EXTENT_EXPERTS]},
        {"expert_used_count", config->experts_used},
        {"expert_feed_forward_length", extents[EXTENT_EXPERT_WIDTH]},
        {"expert_shared_feed_forward_length", extents[EXTENT_SHARED_WIDTH]},
    };
    gguf_writer_add_string(writer, "general.architecture", str_from(config->family->architecture));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i].value > 0)
            gguf_writer_add_u32(writer, source_config_key(config, sizes[i].name).text, (uint32_t)sizes[i].value);
    }
    gguf_writer_add_f32(writer, source_config_key(config, scheme->gguf_epsilon_key).text, (float)config->epsilon);
    for (size_t i = 0; i < config->number_count; i++)
        gguf_writer_add_f32(writer, source_config_key(config, config->numbers[i].key).text,
                            (float)config->numbers[i].value);
    if (config->rope_scaling)
        gguf_writer_add_string(writer, source_config_key(config, "rope.scaling.type").text,
                               str_from(config->rope_scaling));
    if (config->yarn_is_unrounded)
        gguf_writer_add_bool(writer, source_config_key(config, "rope.scaling.yarn_truncate").text, false);
    if (config->experts_used > 0 && !config->normalize_expert_weights)
        gguf_writer_add_bool(writer, source_config_key(config, "expert_weights_norm").text, false);
    if (scheme->adapt_to_layer)
        add_sizes_of_layers(config, writer);
    if (scheme->add_own_keys)
        scheme->add_own_keys(config, writer);
}
