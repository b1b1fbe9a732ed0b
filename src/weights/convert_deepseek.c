/* DeepSeek V2 and V3, and GLM-4.7-Flash: latent attention, and routed experts beside shared ones. */
#include "weights/convert_settings.h"

/* Rules leave out the trailing fields that they do not need. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

enum { GATING_SOFTMAX = 1, GATING_SIGMOID };

/* EXTENT_HEAD is the cached key. */
static const tensor_rule layer_rules[] = {
    {"input_layernorm", "attn_norm", EXTENT_WIDTH, EXTENT_NONE, PART_ALWAYS, 0, ROLE_NORM},
    {"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa", EXTENT_HEAD, EXTENT_WIDTH, PART_ALWAYS, 0, ROLE_VALUE},
    {"self_attn.q_proj", "attn_q", EXTENT_QUERIES, EXTENT_WIDTH, PART_WHOLE_QUERIES},
    {"self_attn.q_a_proj", "attn_q_a", EXTENT_QUERY_RANK, EXTENT_WIDTH, PART_QUERY_RANK},
    {"self_attn.q_a_layernorm", "attn_q_a_norm", EXTENT_QUERY_RANK, EXTENT_NONE, PART_QUERY_RANK, 0, ROLE_NORM},
    {"self_attn.q_b_proj", "attn_q_b", EXTENT_QUERIES, EXTENT_QUERY_RANK, PART_QUERY_RANK},
    {"self_attn.kv_a_layernorm", "attn_kv_a_norm", EXTENT_LATENT, EXTENT_NONE, PART_ALWAYS},
    {"self_attn.kv_b_proj", "attn_k_b", EXTENT_LATENT, EXTENT_UNTURNED, PART_ALWAYS, 0, ROLE_LATENT, LAYOUT_HEAD_KEYS},
    {"self_attn.kv_b_proj", "attn_v_b", EXTENT_VALUE, EXTENT_LATENT, PART_ALWAYS, 0, ROLE_LATENT, LAYOUT_HEAD_VALUES},
    {"self_attn.o_proj", "attn_output", EXTENT_WIDTH, EXTENT_VALUES, PART_ALWAYS, 0, ROLE_ATTENTION_OUTPUT},

    {"post_attention_layernorm", "ffn_norm", EXTENT_WIDTH, EXTENT_NONE, PART_ALWAYS, 0, ROLE_NORM},
    {"mlp.gate_proj", "ffn_gate", EXTENT_FEED_FORWARD, EXTENT_WIDTH, PART_DENSE},
    {"mlp.up_proj", "ffn_up", EXTENT_FEED_FORWARD, EXTENT_WIDTH, PART_DENSE},
    {"mlp.down_proj", "ffn_down", EXTENT_WIDTH, EXTENT_FEED_FORWARD, PART_DENSE, 0, ROLE_DOWN},
    QWEN_EXPERT_RULES,
    {"mlp.gate.e_score_correction_bias", "exp_probs_b.bias", EXTENT_EXPERTS, EXTENT_NONE, PART_ROUTER_BIAS,
     .quirks = QUIRK_WHOLE_NAMES},
    {"mlp.shared_experts.gate_proj", "ffn_gate_shexp", EXTENT_SHARED_WIDTH, EXTENT_WIDTH, PART_EXPERTS},
    {"mlp.shared_experts.up_proj", "ffn_up_shexp", EXTENT_SHARED_WIDTH, EXTENT_WIDTH, PART_EXPERTS},
    {"mlp.shared_experts.down_proj", "ffn_down_shexp", EXTENT_WIDTH, EXTENT_SHARED_WIDTH, PART_EXPERTS, 0, ROLE_DOWN},
    {0},
};

static const tensor_rule prediction_rules[] = {PREDICTION_RULES("enorm", "hnorm", "eh_proj", "shared_head.norm"), {0}};

static bool is_v2(const source_config *config)
{
    return strcmp(config->family->model_type, "deepseek_v2") == 0;
}

/* A number of layers, which may be 0. */
static burro_status read_layer_count(const json_t *json, const char *key, size_t *out, burro_error *err)
{
    const json_t *value = setting(json, key);
    const bool is_none = !value || (json_is_integer(value) && json_integer_value(value) == 0);
    return is_none ? BURRO_OK : read_size(json, key, LIMIT_LAYERS, out, err);
}

static burro_status read_attention(const json_t *json, source_config *config, burro_error *err)
{
    size_t *extents = config->extents;
    config->rope_dimensions = 0;
    TRY(read_size(json, "kv_lora_rank", LIMIT_HEAD_SIZE, &extents[EXTENT_LATENT], err));
    TRY(read_size(json, "qk_rope_head_dim", LIMIT_KEY_SIZE - extents[EXTENT_LATENT], &config->rope_dimensions, err));
    TRY(read_size(json, "qk_nope_head_dim", LIMIT_HEAD_SIZE, &extents[EXTENT_UNTURNED], err));
    TRY(read_size(json, "v_head_dim", LIMIT_HEAD_SIZE, &extents[EXTENT_VALUE], err));
    config->parts |= setting(json, "q_lora_rank") ? PART_QUERY_RANK : PART_WHOLE_QUERIES;
    if (config->parts & PART_QUERY_RANK)
        TRY(read_size(json, "q_lora_rank", LIMIT_WIDTH, &extents[EXTENT_QUERY_RANK], err));
    config->kv_heads = 1;
    extents[EXTENT_HEAD] = extents[EXTENT_LATENT] + config->rope_dimensions;
    extents[EXTENT_QUERIES] = config->heads * (extents[EXTENT_UNTURNED] + config->rope_dimensions);
    extents[EXTENT_VALUES] = config->heads * extents[EXTENT_VALUE];
    TRY(require_flag(json, "rope_interleave", true, err));
    return require_flag(json, "attention_bias", false, err);
}

static burro_status read_experts(const json_t *json, source_config *config, burro_error *err)
{
    size_t *extents = config->extents, shared = 1;
    TRY(read_size(json, "n_routed_experts", LIMIT_EXPERTS, &extents[EXTENT_EXPERTS], err));
    TRY(read_size(json, "num_experts_per_tok", extents[EXTENT_EXPERTS], &config->experts_used, err));
    TRY(read_size(json, "moe_intermediate_size", LIMIT_WIDTH, &extents[EXTENT_EXPERT_WIDTH], err));
    TRY(read_size(json, "n_shared_experts", LIMIT_WIDTH / extents[EXTENT_EXPERT_WIDTH], &shared, err));
    extents[EXTENT_SHARED_WIDTH] = shared * extents[EXTENT_EXPERT_WIDTH];
    TRY(copy_number(json, (copied_number){"routed_scaling_factor", "expert_weights_scale"}, 1, config, err));
    TRY(is_v2(config) ? require_flag(json, "norm_topk_prob", false, err)
                      : read_flag(json, "norm_topk_prob", &config->normalize_expert_weights, err));
    config->expert_groups = config->expert_groups_used = 1;
    if (is_v2(config) && strcmp(text_or(setting(json, "topk_method"), "greedy"), "greedy") == 0)
        return BURRO_OK;
    TRY(read_size(json, "n_group", extents[EXTENT_EXPERTS], &config->expert_groups, err));
    return read_size(json, "topk_group", config->expert_groups, &config->expert_groups_used, err);
}

static burro_status read_layer_kinds(const json_t *json, source_config *config, burro_error *err)
{
    const json_t *types = setting(json, "mlp_layer_types");
    config->prediction_parts = PART_EXPERTS | (is_v2(config) ? 0 : PART_ROUTER_BIAS);
    if (!types)
        TRY(read_layer_count(json, "first_k_dense_replace", &config->dense_layers, err));
    for (size_t i = 0; i < config->layers; i++) {
        if (strcmp(text_or(json_array_get(types, i), ""), "dense") == 0 && config->dense_layers++ != i)
            return refuse("a dense layer after one with experts (mlp_layer_types)", err);
        config->layer_parts[i] = i < config->dense_layers ? PART_DENSE : config->prediction_parts;
    }
    return read_layer_count(json, "num_nextn_predict_layers", &config->predicting_layers, err);
}

static burro_status read_own(const json_t *json, source_config *config, burro_error *err)
{
    TRY(read_attention(json, config, err));
    TRY(read_experts(json, config, err));
    return read_layer_kinds(json, config, err);
}

static void add_own_keys(const source_config *config, gguf_writer *writer)
{
    const size_t *extents = config->extents;
    const struct {
        const char *name;
        size_t value;
    } sizes[] = {
        {"attention.q_lora_rank", extents[EXTENT_QUERY_RANK]},
        {"attention.kv_lora_rank", extents[EXTENT_LATENT]},
        {"attention.key_length_mla", extents[EXTENT_UNTURNED] + config->rope_dimensions},
        {"attention.value_length_mla", extents[EXTENT_VALUE]},
        {"leading_dense_block_count", config->dense_layers},
        {"expert_shared_count", extents[EXTENT_SHARED_WIDTH] / extents[EXTENT_EXPERT_WIDTH]},
        {"expert_group_count", config->expert_groups},
        {"expert_group_used_count", config->expert_groups_used},
        {"expert_gating_func", is_v2(config) ? GATING_SOFTMAX : GATING_SIGMOID},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        gguf_writer_add_u32(writer, source_config_key(config, sizes[i].name).text, (uint32_t)sizes[i].value);
    if (config->normalize_expert_weights)
        gguf_writer_add_bool(writer, source_config_key(config, "expert_weights_norm").text, true);
}

const family_scheme deepseek_scheme = {
    LLAMA_NAMES,
    RMS_NORM_NAMES,
    .model_rules = llama_model,
    .layer_rules = layer_rules,
    .prediction_rules = prediction_rules,
    .activation_key = "hidden_act",
    .activations = {"silu", "swish"},
    .default_epsilon = 1e-6,
    .read_own = read_own,
    .add_own_keys = add_own_keys,
};
