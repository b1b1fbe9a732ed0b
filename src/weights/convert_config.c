#include "weights/convert_config.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "base/json.h"
#include "base/memory.h"

/* NULL for a key that is absent or null. */
static json_t *setting(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* In these three, `*out` holds the default. A default of 0 means that the key is required. */
static burro_status read_size(const json_t *object, const char *key, size_t limit, size_t *out, burro_error *err)
{
    const json_t *value = setting(object, key);
    if (!value && *out == 0)
        return error_set(err, BURRO_CORRUPT, "%s is missing", key);
    const double number = value ? json_number_value(value) : (double)*out;
    if (number < 1 || number > (double)limit || number != floor(number))
        return error_set(err, BURRO_CORRUPT, "%s must be a whole number from 1 to %zu", key, limit);
    *out = (size_t)number;
    return BURRO_OK;
}

static burro_status read_positive(const json_t *object, const char *key, double *out, burro_error *err)
{
    const json_t *value = setting(object, key);
    if (value)
        *out = json_number_value(value);
    if (*out < 1e-30 || *out > 1e30)
        return error_set(err, BURRO_CORRUPT, "%s must be a positive number", key);
    return BURRO_OK;
}

static burro_status read_flag(const json_t *object, const char *key, bool *out, burro_error *err)
{
    const json_t *value = setting(object, key);
    if (value && !json_is_boolean(value))
        return error_set(err, BURRO_CORRUPT, "%s must be true or false", key);
    if (value)
        *out = json_is_true(value);
    return BURRO_OK;
}

static const char *text_or(const json_t *value, const char *fallback)
{
    return json_is_string(value) ? json_string_value(value) : fallback;
}

static burro_status refuse(const char *what, burro_error *err)
{
    return error_set(err, BURRO_UNSUPPORTED, "burro cannot run a model with %s", what);
}

static burro_status require_flag(const json_t *json, const char *key, bool wanted, burro_error *err)
{
    bool flag = wanted;
    TRY(read_flag(json, key, &flag, err));
    if (flag != wanted)
        return error_set(err, BURRO_UNSUPPORTED, "burro cannot run a model of this family with %s set to %s", key,
                         flag ? "true" : "false");
    return BURRO_OK;
}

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

static burro_status check_unquantized(const json_t *json, burro_error *err)
{
    const json_t *method = setting(json, "quantization_config");
    if (!method && !setting(json, "quantization"))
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

/* Llama 3 slows the long waves by `factor`, leaves the short ones alone, and blends those between. */
static burro_status read_llama3_factors(const json_t *rope, source_config *config, burro_error *err)
{
    double factor = 0, low = 0, high = 0, context = (double)config->extents[EXTENT_CONTEXT];
    TRY(read_positive(rope, "factor", &factor, err));
    TRY(read_positive(rope, "low_freq_factor", &low, err));
    TRY(read_positive(rope, "high_freq_factor", &high, err));
    TRY(read_positive(rope, "original_max_position_embeddings", &context, err));
    if (high < low)
        return error_set(err, BURRO_CORRUPT, "high_freq_factor is less than low_freq_factor");
    config->rope_factor_count = config->extents[EXTENT_HEAD] / 2;
    for (size_t i = 0; i < config->rope_factor_count; i++) {
        const double turns =
            context / (2 * M_PI * pow(config->rope_base, (double)i / (double)config->rope_factor_count));
        const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
        config->rope_factors[i] = (float)(1 / (kept + (1 - kept) / factor));
    }
    return BURRO_OK;
}

/* transformers 4 has rope_theta beside rope_scaling; version 5 has both inside rope_parameters. */
static burro_status read_rope(const json_t *json, source_config *config, burro_error *err)
{
    const json_t *rope = setting(json, "rope_scaling");
    if (json_object_size(rope) == 0)
        rope = setting(json, "rope_parameters");
    double share = 1;
    config->rope_base = 10000;
    const json_t *const places[] = {json, rope};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        TRY(read_positive(places[i], "rope_theta", &config->rope_base, err));
        TRY(read_positive(places[i], "partial_rotary_factor", &share, err));
    }
    if (share != 1 || config->extents[EXTENT_HEAD] % 2 != 0)
        return refuse("RoPE on only part of each head (partial_rotary_factor, or an odd head_dim)", err);
    if (setting(rope, "full_attention") || setting(rope, "sliding_attention"))
        return refuse("rope_parameters for each kind of layer", err);

    const char *type = text_or(setting(rope, "rope_type"), text_or(setting(rope, "type"), "default"));
    if (strcmp(type, "default") == 0)
        return BURRO_OK;
    if (strcmp(type, "linear") == 0)
        return read_positive(rope, "factor", &config->rope_linear_factor, err);
    if (strcmp(type, "llama3") == 0 && config->family->rope_factors)
        return read_llama3_factors(rope, config, err);
    return error_set(err, BURRO_UNSUPPORTED,
                     "the RoPE scaling %.100s is not supported for this family; try the model's version with the "
                     "original context length",
                     type);
}

static burro_status read_config(const json_t *json, source_config *config, burro_error *err)
{
    TRY(find_family(json, &config->family, err));
    TRY(check_unquantized(json, err));
    const family_scheme *scheme = config->family->scheme;
    config->parts = PART_ALWAYS | config->family->parts;
    config->epsilon = scheme->default_epsilon;
    config->tied = scheme->default_tied;
    TRY(check_activation(json, scheme, err));
    TRY(require_flag(json, "scale_attn_weights", true, err));
    TRY(require_flag(json, "scale_attn_by_inverse_layer_idx", false, err));
    TRY(require_flag(json, "add_cross_attention", false, err));
    TRY(read_sizes(json, config, err));
    TRY(read_positive(json, scheme->epsilon_key, &config->epsilon, err));
    TRY(read_flag(json, "tie_word_embeddings", &config->tied, err));
    TRY(read_biases(json, config, err));
    TRY(read_window(json, config, err));
    if (config->parts & PART_EXPERTS)
        TRY(read_experts(json, config, err));
    return scheme->rope ? read_rope(json, config, err) : BURRO_OK;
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

typedef struct {
    char text[64];
} gguf_key;

static gguf_key key_of(const source_config *config, const char *name)
{
    gguf_key key;
    snprintf(key.text, sizeof key.text, "%s.%s", config->family->architecture, name);
    return key;
}

void source_config_add_keys(const source_config *config, gguf_writer *writer)
{
    const family_scheme *scheme = config->family->scheme;
    const size_t *extents = config->extents;
    const struct {
        const char *name;
        size_t value; /* 0 leaves the key out */
    } sizes[] = {
        {"block_count", config->layers},
        {"context_length", extents[EXTENT_CONTEXT]},
        {"embedding_length", extents[EXTENT_WIDTH]},
        {"feed_forward_length", extents[EXTENT_FEED_FORWARD]},
        {"vocab_size", extents[EXTENT_VOCABULARY]},
        {"attention.head_count", config->heads},
        {"attention.head_count_kv", config->kv_heads},
        {"attention.key_length", extents[EXTENT_HEAD]},
        {"attention.value_length", extents[EXTENT_HEAD]},
        {"attention.sliding_window", config->window},
        {"rope.dimension_count", scheme->rope ? extents[EXTENT_HEAD] : 0},
        {"expert_count", extents[EXTENT_EXPERTS]},
        {"expert_used_count", config->experts_used},
        {"expert_feed_forward_length", extents[EXTENT_EXPERT_WIDTH]},
    };
    gguf_writer_add_string(writer, "general.architecture", str_from(config->family->architecture));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i].value > 0)
            gguf_writer_add_u32(writer, key_of(config, sizes[i].name).text, (uint32_t)sizes[i].value);
    }
    gguf_writer_add_f32(writer, key_of(config, scheme->gguf_epsilon_key).text, (float)config->epsilon);
    if (scheme->rope)
        gguf_writer_add_f32(writer, key_of(config, "rope.freq_base").text, (float)config->rope_base);
    if (config->rope_linear_factor > 0) {
        gguf_writer_add_string(writer, key_of(config, "rope.scaling.type").text, str_from("linear"));
        gguf_writer_add_f32(writer, key_of(config, "rope.scaling.factor").text, (float)config->rope_linear_factor);
    }
    if (config->experts_used > 0 && !config->normalize_expert_weights)
        gguf_writer_add_bool(writer, key_of(config, "expert_weights_norm").text, false);
}
