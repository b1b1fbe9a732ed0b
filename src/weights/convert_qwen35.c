/* Qwen3-Next and Qwen3.5, whose layers are mostly gated delta-nets. */
#include "weights/convert_settings.h"

/* Rules leave out the trailing fields that they do not need. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

enum { NUMBER_FOR_EACH_HEAD = QUIRK_WHOLE_NAMES | QUIRK_NO_ADDED_ONE | QUIRK_DEALT_ROWS };

/* The few rows that set how fast a state forgets are not worth quantising. */
static const tensor_rule layer_rules[] = {
    {"input_layernorm", "attn_norm", EXTENT_WIDTH, EXTENT_NONE, PART_ALWAYS, 0, ROLE_NORM},
    {"self_attn.q_proj", "attn_q", EXTENT_GATED_QUERIES, EXTENT_WIDTH, PART_ATTENTION},
    {"self_attn.k_proj", "attn_k", EXTENT_KEYS, EXTENT_WIDTH, PART_ATTENTION, 0, ROLE_KEY},
    {"self_attn.v_proj", "attn_v", EXTENT_KEYS, EXTENT_WIDTH, PART_ATTENTION, 0, ROLE_VALUE},
    {"self_attn.q_norm", "attn_q_norm", EXTENT_HEAD, EXTENT_NONE, PART_ATTENTION},
    {"self_attn.k_norm", "attn_k_norm", EXTENT_HEAD, EXTENT_NONE, PART_ATTENTION},
    {"self_attn.o_proj", "attn_output", EXTENT_WIDTH, EXTENT_QUERIES, PART_ATTENTION, 0, ROLE_ATTENTION_OUTPUT},

    {"linear_attn.in_proj_qkvz", "ssm_in", EXTENT_DELTA_INPUTS, EXTENT_WIDTH, PART_DELTA_JOINED, 0, ROLE_VALUE},
    {"linear_attn.in_proj_ba", "ssm_ba", EXTENT_DELTA_RATES, EXTENT_WIDTH, PART_DELTA_JOINED, 0, ROLE_EXACT},
    {"linear_attn.in_proj_qkv", "attn_qkv", EXTENT_DELTA_CHANNELS, EXTENT_WIDTH, PART_DELTA_APART, 0, ROLE_VALUE,
     .quirks = QUIRK_DEALT_ROWS},
    {"linear_attn.in_proj_z", "attn_gate", EXTENT_DELTA_VALUES, EXTENT_WIDTH, PART_DELTA_APART,
     .quirks = QUIRK_DEALT_ROWS},
    {"linear_attn.in_proj_b", "ssm_beta", EXTENT_DELTA_HEADS, EXTENT_WIDTH, PART_DELTA_APART, 0, ROLE_EXACT,
     .quirks = QUIRK_DEALT_ROWS},
    {"linear_attn.in_proj_a", "ssm_alpha", EXTENT_DELTA_HEADS, EXTENT_WIDTH, PART_DELTA_APART, 0, ROLE_EXACT,
     .quirks = QUIRK_DEALT_ROWS},
    {"linear_attn.conv1d", "ssm_conv1d", EXTENT_DELTA_CHANNELS, EXTENT_TAPS, PART_DELTA, 0, ROLE_EXACT,
     .quirks = QUIRK_CONV1D | QUIRK_DEALT_ROWS},
    {"linear_attn.dt_bias", "ssm_dt.bias", EXTENT_DELTA_HEADS, EXTENT_NONE, PART_DELTA, .quirks = NUMBER_FOR_EACH_HEAD},
    {"linear_attn.A_log", "ssm_a", EXTENT_DELTA_HEADS, EXTENT_NONE, PART_DELTA,
     .quirks = NUMBER_FOR_EACH_HEAD | QUIRK_NEGATED_EXP},
    {"linear_attn.norm", "ssm_norm", EXTENT_DELTA_VALUE, EXTENT_NONE, PART_DELTA, .quirks = QUIRK_NO_ADDED_ONE},
    {"linear_attn.out_proj", "ssm_out", EXTENT_WIDTH, EXTENT_DELTA_VALUES, PART_DELTA, 0, ROLE_ATTENTION_OUTPUT,
     .quirks = QUIRK_DEALT_COLUMNS},

    {"post_attention_layernorm", "post_attention_norm", EXTENT_WIDTH, EXTENT_NONE, PART_ALWAYS, 0, ROLE_NORM},
    {"mlp.gate_proj", "ffn_gate", EXTENT_FEED_FORWARD, EXTENT_WIDTH, PART_DENSE},
    {"mlp.up_proj", "ffn_up", EXTENT_FEED_FORWARD, EXTENT_WIDTH, PART_DENSE},
    {"mlp.down_proj", "ffn_down", EXTENT_WIDTH, EXTENT_FEED_FORWARD, PART_DENSE, 0, ROLE_DOWN},
    QWEN_EXPERT_RULES,
    {"mlp.shared_expert_gate", "ffn_gate_inp_shexp", EXTENT_ONE, EXTENT_WIDTH, PART_EXPERTS, 0, ROLE_EXACT},
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp", EXTENT_SHARED_WIDTH, EXTENT_WIDTH, PART_EXPERTS},
    {"mlp.shared_expert.up_proj", "ffn_up_shexp", EXTENT_SHARED_WIDTH, EXTENT_WIDTH, PART_EXPERTS},
    {"mlp.shared_expert.down_proj", "ffn_down_shexp", EXTENT_WIDTH, EXTENT_SHARED_WIDTH, PART_EXPERTS, 0, ROLE_DOWN},
    {0},
};

static const tensor_rule prediction_rules[] = {
    PREDICTION_RULES("pre_fc_norm_embedding", "pre_fc_norm_hidden", "fc", "norm"),
    {0},
};

static bool is_next(const source_config *config)
{
    return strcmp(config->family->architecture, "qwen3next") == 0;
}

static burro_status read_delta_sizes(const json_t *json, source_config *config, burro_error *err)
{
    size_t *extents = config->extents;
    config->delta_key_heads = 16;
    extents[EXTENT_DELTA_HEADS] = 32;
    config->delta_key_size = extents[EXTENT_DELTA_VALUE] = 128;
    extents[EXTENT_TAPS] = 4;
    TRY(read_size(json, "linear_num_key_heads", LIMIT_HEADS, &config->delta_key_heads, err));
    TRY(read_size(json, "linear_num_value_heads", LIMIT_HEADS, &extents[EXTENT_DELTA_HEADS], err));
    TRY(read_size(json, "linear_key_head_dim", LIMIT_DELTA_SIZE, &config->delta_key_size, err));
    TRY(read_size(json, "linear_value_head_dim", LIMIT_DELTA_SIZE, &extents[EXTENT_DELTA_VALUE], err));
    TRY(read_size(json, "linear_conv_kernel_dim", LIMIT_DELTA_TAPS, &extents[EXTENT_TAPS], err));
    if (extents[EXTENT_DELTA_HEADS] % config->delta_key_heads != 0)
        return error_set(err, BURRO_CORRUPT, "linear_num_value_heads is not a multiple of linear_num_key_heads");
    extents[EXTENT_DELTA_VALUES] = extents[EXTENT_DELTA_HEADS] * extents[EXTENT_DELTA_VALUE];
    extents[EXTENT_DELTA_CHANNELS] =
        2 * config->delta_key_heads * config->delta_key_size + extents[EXTENT_DELTA_VALUES];
    extents[EXTENT_DELTA_INPUTS] = extents[EXTENT_DELTA_CHANNELS] + extents[EXTENT_DELTA_VALUES];
    extents[EXTENT_DELTA_RATES] = 2 * extents[EXTENT_DELTA_HEADS];
    return BURRO_OK;
}

static burro_status read_layer_kinds(const json_t *json, source_config *config, burro_error *err)
{
    const json_t *types = setting(json, "layer_types");
    size_t interval = 4;
    config->prediction_parts = PART_ATTENTION;
    TRY(read_size(json, "full_attention_interval", LIMIT_LAYERS, &interval, err));
    for (size_t i = 0; i < config->layers; i++) {
        const char *usual = (i + 1) % interval == 0 ? "full_attention" : "linear_attention";
        const str_view type = str_from(types ? text_or(json_array_get(types, i), "") : usual);
        if (str_is(type, "full_attention"))
            config->layer_parts[i] = PART_ATTENTION;
        else if (str_is(type, "linear_attention"))
            config->layer_parts[i] = PART_DELTA | (is_next(config) ? PART_DELTA_JOINED : PART_DELTA_APART);
        else
            return error_set(err, BURRO_CORRUPT,
                             "layer_types must say full_attention or linear_attention for layer %zu", i);
    }
    return BURRO_OK;
}

static burro_status read_own(const json_t *json, source_config *config, burro_error *err)
{
    config->extents[EXTENT_GATED_QUERIES] = 2 * config->extents[EXTENT_QUERIES];
    config->normalize_expert_weights |= !is_next(config);
    if (config->parts & PART_EXPERTS)
        TRY(read_size(json, "shared_expert_intermediate_size", LIMIT_WIDTH, &config->extents[EXTENT_SHARED_WIDTH],
                      err));
    TRY(read_delta_sizes(json, config, err));
    return read_layer_kinds(json, config, err);
}

static void add_own_keys(const source_config *config, gguf_writer *writer)
{
    const struct {
        const char *name;
        size_t value;
    } sizes[] = {
        {"ssm.conv_kernel", config->extents[EXTENT_TAPS]},
        {"ssm.state_size", config->delta_key_size},
        {"ssm.group_count", config->delta_key_heads},
        {"ssm.time_step_rank", config->extents[EXTENT_DELTA_HEADS]},
        {"ssm.inner_size", config->extents[EXTENT_DELTA_VALUES]},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        gguf_writer_add_u32(writer, source_config_key(config, sizes[i].name).text, (uint32_t)sizes[i].value);

    /* These two are for llama.cpp. The sections share RoPE's pairs among an image's axes, and change nothing in text.
     */
    bool recurrent[LIMIT_LAYERS] = {0};
    for (size_t i = 0; i < config->layers; i++)
        recurrent[i] = config->layer_parts[i] & PART_DELTA;
    gguf_writer_add_numbers(writer, source_config_key(config, "attention.recurrent_layers").text, GGUF_BOOL, recurrent,
                            config->layers + config->keeps_prediction_head);
    const int32_t pairs = (int32_t)config->rope_dimensions / 2;
    const int32_t sections[] = {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0};
    if (!is_next(config))
        gguf_writer_add_numbers(writer, source_config_key(config, "rope.dimension_sections").text, GGUF_I32, sections,
                                COUNT_OF(sections));
}

const family_scheme qwen35_scheme = {
    LLAMA_NAMES,
    RMS_NORM_NAMES,
    .model_rules = llama_model,
    .layer_rules = layer_rules,
    .prediction_rules = prediction_rules,
    .prediction_prefix = "mtp.",
    .activation_key = "hidden_act",
    .activations = {"silu", "swish"},
    .default_epsilon = 1e-6,
    .read_own = read_own,
    .add_own_keys = add_own_keys,
};
