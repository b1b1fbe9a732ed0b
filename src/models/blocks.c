#include <math.h>

#include "base/limits.h"
#include "models/builder.h"

void read_sizes(builder *b, norm_kind kind)
{
    program *p = b->program;
    b->layer = NO_LAYER;
    b->norm_kind = kind;
    b->epsilon =
        key_float(b, kind == NORM_RMS ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon", 1e-5F);
    b->width = key_size(b, "embedding_length", KEY_REQUIRED, LIMIT_WIDTH);
    p->layers = key_size(b, "block_count", KEY_REQUIRED, LIMIT_LAYERS);
    p->context_length = key_size(b, "context_length", KEY_REQUIRED, LIMIT_CONTEXT);
    p->heads = key_size(b, "attention.head_count", KEY_REQUIRED, LIMIT_HEADS);
    p->kv_heads = key_size(b, "attention.head_count_kv", p->heads, p->heads);
    p->head_size = key_size(b, "attention.key_length", MAX_OF(b->width / p->heads, 1), LIMIT_HEAD_SIZE);
    p->experts = key_size(b, "expert_count", 0, LIMIT_EXPERTS);
    if (p->experts > 0)
        p->experts_used = key_size(b, "expert_used_count", KEY_REQUIRED, MIN_OF(p->experts, LIMIT_EXPERTS_USED));
    if (p->heads % p->kv_heads != 0)
        builder_fail(b, BURRO_CORRUPT, "attention.head_count (%zu) is not a multiple of attention.head_count_kv (%zu)",
                     p->heads, p->kv_heads);
    if (key_size(b, "attention.value_length", p->head_size, LIMIT_HEAD_SIZE) != p->head_size)
        builder_fail(b, BURRO_UNSUPPORTED, "attention.key_length and attention.value_length differ");

    const gguf_tensor *table = find_weight(b, "token_embd");
    p->vocabulary = table ? table->shape[1] : 1;
    if (p->vocabulary == 0 || p->vocabulary > LIMIT_VOCABULARY)
        builder_fail(b, BURRO_CORRUPT, "the tensor token_embd.weight has %zu rows, outside the range 1 to %d",
                     p->vocabulary, LIMIT_VOCABULARY);
}

void read_rope(builder *b, rope_style style)
{
    program *p = b->program;
    const size_t pairs = key_size(b, "rope.dimension_count", p->head_size, p->head_size) / 2;
    const double base = key_float(b, "rope.freq_base", 10000);
    const str_view scaling = key_text(b, "rope.scaling.type", "linear");
    const double factor = key_float(b, "rope.scaling.factor", key_float(b, "rope.scale_linear", 1));
    const double stretch = str_is(scaling, "none") || factor == 0 ? 1 : factor;
    if (stretch != 1 && !str_is(scaling, "linear"))
        builder_fail(b, BURRO_UNSUPPORTED, "the RoPE scaling \"%.*s\" is not supported", STR_ARG(scaling));
    if (find_weight(b, "rope_factors_long") || key_float(b, "rope.scaling.attn_factor", 1) != 1)
        builder_fail(b, BURRO_UNSUPPORTED, "the RoPE scaling \"longrope\" is not supported");
    /* Llama 3 stretches each frequency by a factor of its own. */
    const float *stretches = find_weight(b, "rope_freqs") ? load_vector(b, "rope_freqs", "weight", pairs) : NULL;

    double *frequencies = arena_allocate(&p->constants, pairs * sizeof *frequencies);
    for (size_t i = 0; i < pairs; i++)
        frequencies[i] = pow(base, -(double)i / (double)pairs) / stretch / (stretches ? stretches[i] : 1);
    p->rope = (rope){style, 2 * pairs, frequencies};
}

value_id embed_tokens(builder *b, bool learned_positions)
{
    program *p = b->program;
    embed_op embed = {.table = load_projection(b, "token_embd", b->width, p->vocabulary).weight};
    if (learned_positions)
        embed.positions = load_projection(b, "position_embd", b->width, p->context_length).weight;
    return program_embed(p, embed);
}

bool next_layer(builder *b)
{
    b->layer++;
    if (b->status == BURRO_OK && (size_t)b->layer < b->program->layers)
        return true;
    if (find_weight(b, "attn_norm"))
        builder_fail(b, BURRO_CORRUPT, "the file has more layers than the %zu that %s.block_count gives",
                     b->program->layers, b->architecture);
    b->layer = NO_LAYER;
    return false;
}

static linear_op one_projection(builder *b, const char *name, size_t columns, size_t rows)
{
    return (linear_op){.projections = {load_projection(b, name, columns, rows)}, .projection_count = 1};
}

value_id attention_block(builder *b, value_id x, size_t window)
{
    program *p = b->program;
    const size_t query_width = p->heads * p->head_size, kv_width = p->kv_heads * p->head_size;
    linear_op inputs = {.projection_count = 3};
    if (find_weight(b, "attn_qkv")) {
        inputs = one_projection(b, "attn_qkv", b->width, query_width + 2 * kv_width);
    } else {
        inputs.projections[0] = load_projection(b, "attn_q", b->width, query_width);
        inputs.projections[1] = load_projection(b, "attn_k", b->width, kv_width);
        inputs.projections[2] = load_projection(b, "attn_v", b->width, kv_width);
    }
    inputs.norm = load_norm(b, "attn_norm", b->width);
    attention_op attention = {.layer = (size_t)b->layer, .window = window};
    if (find_weight(b, "attn_q_norm") || find_weight(b, "attn_k_norm")) {
        attention.query_norm = load_norm(b, "attn_q_norm", p->head_size);
        attention.key_norm = load_norm(b, "attn_k_norm", p->head_size);
    }

    value_id qkv = program_linear(p, x, inputs, 0);
    program_attention_input(p, qkv, attention);
    /* Once the last layer's keys are stored, only the tokens that need logits matter. */
    if (attention.layer + 1 == p->layers) {
        x = program_select(p, x);
        qkv = program_select(p, qkv);
    }
    const value_id attended = program_attention(p, qkv, attention);
    return program_linear(p, attended, one_projection(b, "attn_output", query_width, b->width), x);
}

value_id feed_forward_block(builder *b, value_id x, activation kind)
{
    const size_t hidden = key_size(b, "feed_forward_length", KEY_REQUIRED, LIMIT_WIDTH);
    linear_op up = {.norm = load_norm(b, "ffn_norm", b->width), .activation = kind};
    if (kind == ACTIVATION_SWIGLU)
        up.projections[up.projection_count++] = load_projection(b, "ffn_gate", b->width, hidden);
    up.projections[up.projection_count++] = load_projection(b, "ffn_up", b->width, hidden);
    const value_id activated = program_linear(b->program, x, up, 0);
    return program_linear(b->program, activated, one_projection(b, "ffn_down", hidden, b->width), x);
}

value_id experts_block(builder *b, value_id x)
{
    program *p = b->program;
    /* Ollama's converter leaves the width out, and has its own name for the flag. */
    const gguf_tensor *gate = find_weight(b, "ffn_gate_exps");
    const size_t hidden = key_size(b, "expert_feed_forward_length", gate ? MAX_OF(gate->shape[1], 1) : 1, LIMIT_WIDTH);
    const bool renormalize = key_flag(b, "expert_weights_norm", key_flag(b, "norm_top_k_prob", true));
    linear_op router = one_projection(b, "ffn_gate_inp", b->width, p->experts);
    router.norm = load_norm(b, "ffn_norm", b->width);
    linear_op up = {.norm = router.norm, .projection_count = 2, .activation = ACTIVATION_SWIGLU};
    up.projections[0] = load_experts(b, "ffn_gate_exps", b->width, hidden);
    up.projections[1] = load_experts(b, "ffn_up_exps", b->width, hidden);

    const value_id scores = program_linear(p, x, router, 0);
    const value_id routes = program_route(p, scores, (route_op){renormalize});
    const value_id activated = program_expert_up(p, x, routes, up);
    return program_expert_down(p, activated, routes, load_experts(b, "ffn_down_exps", hidden, b->width), x);
}

void output_logits(builder *b, value_id x)
{
    program *p = b->program;
    linear_op head = one_projection(b, find_weight(b, "output") ? "output" : "token_embd", b->width, p->vocabulary);
    head.norm = load_norm(b, "output_norm", b->width);
    if (b->status == BURRO_OK)
        program_plan(p, program_linear(p, x, head, 0));
}
