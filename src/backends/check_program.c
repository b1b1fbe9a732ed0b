#include "backends/check_program.h"

#include <math.h>

#include "backends/check_blocks.h"
#include "base/half.h"
#include "base/random.h"

#define LIMIT 1.5F /* of activations; low enough to matter */

typedef struct {
    const check_case *c;
    program *p;
    uint64_t draws;
} maker;

static uint64_t draw(maker *m)
{
    return random_at(m->c->seed, m->draws++);
}

/* In (-1, 1). */
static float draw_float(maker *m)
{
    return (float)(int16_t)draw(m) / 32769;
}

static const float *draw_vector(maker *m, size_t size, float centre)
{
    float *numbers = arena_allocate(&m->p->constants, size * sizeof *numbers);
    for (size_t i = 0; i < size; i++)
        numbers[i] = centre + draw_float(m) / 2;
    return numbers;
}

static gguf_tensor *new_tensor(maker *m, weight_type type, size_t columns, size_t rows, size_t matrices)
{
    gguf_tensor *tensor = arena_allocate(&m->p->constants, sizeof *tensor);
    *tensor = (gguf_tensor){.type = type, .shape = {columns, rows, matrices, 1}};
    tensor->bytes = weights_bytes(type, columns * rows * matrices);
    tensor->data = arena_allocate(&m->p->constants, tensor->bytes);
    return tensor;
}

static void draw_block(maker *m, weight_type type, char *block)
{
    const size_t bytes = weight_traits_of(type)->block_bytes;
    static const uint8_t extremes[] = {0x00, 0xff, 0x80, 0x7f};
    const uint64_t extreme = extremes[draw(m) % COUNT_OF(extremes)] * 0x0101010101010101U;
    for (size_t i = 0; i < bytes; i += sizeof(uint64_t)) {
        const uint64_t bits = m->c->extreme ? extreme : draw(m);
        memcpy(block + i, &bits, MIN_OF(bytes - i, sizeof bits));
    }
    const float first = draw_float(m);
    check_tame_block(type, block, first, draw_float(m));
}

static projection draw_projection(maker *m, weight_type type, size_t columns, size_t rows, size_t matrices)
{
    const gguf_tensor *tensor = new_tensor(m, type, columns, rows, matrices);
    const size_t bytes = weight_traits_of(type)->block_bytes;
    for (char *block = (char *)tensor->data; block < tensor->data + tensor->bytes; block += bytes) {
        const float drawn = draw_float(m), number = (m->c->extreme && has_halves(type) ? 1 : drawn) / 8;
        const uint16_t half = type == TYPE_F16 ? fp16_from_float(number) : bf16_from_float(number);
        if (bytes <= sizeof number)
            memcpy(block, type == TYPE_F32 ? (const void *)&number : (const void *)&half, bytes);
        else
            draw_block(m, type, block);
    }
    return (projection){tensor, m->c->bias ? draw_vector(m, rows * matrices, 0) : NULL};
}

/* Whole numbers with a ±127 in every 32, times a power of two for every 256, survive rounding to eight bits. So
 * integer kernels can be held to the accuracy of floats. For blocks of 256, a tier may round the first 16 of every 32
 * to ±120, so there they keep within that. Token 0 is all zeros. */
static value_id draw_inputs(maker *m, size_t width)
{
    const gguf_tensor *table = new_tensor(m, TYPE_F32, width, CHECK_VOCABULARY, 1);
    const bool is_narrowed = weight_traits_of(m->c->types[0])->block_weights == 256 ||
                             weight_traits_of(m->c->types[1])->block_weights == 256;
    for (size_t token = 1; token < CHECK_VOCABULARY; token++) {
        float *row = (float *)table->data + token * width;
        for (size_t i = 0; i < width; i++) {
            const bool at_end = m->c->extreme || i % 16 == token % 16;
            const int end = is_narrowed && i % 32 < 16 ? 120 : 127;
            const int number = at_end ? (token % 2 ? end : -end) : (int)(draw(m) % (2U * end + 1)) - end;
            row[i] = (float)number / (float)(32 << (i / 256 + token) % 3);
        }
    }
    return program_embed(m->p, (embed_op){.table = table});
}

static norm draw_norm(maker *m, size_t size)
{
    const float *weight = draw_vector(m, size, 1);
    return (norm){m->c->norm, 1e-5F, weight, m->c->norm == NORM_LAYER ? draw_vector(m, size, 0) : NULL};
}

static linear_op draw_linear(maker *m, size_t matrices)
{
    const check_case *c = m->c;
    linear_op linear = {.norm = draw_norm(m, c->columns), .activation = c->activation, .limit = LIMIT};
    linear.projection_count = activation_is_gated(c->activation) ? 2 : MAX_OF(c->projections, 1);
    for (size_t i = 0; i < linear.projection_count; i++)
        linear.projections[i] = draw_projection(m, c->types[i > 0], c->columns, c->rows, matrices);
    return linear;
}

/* With views, the inputs have some others on both sides. */
static value_id draw_operand(maker *m, size_t width)
{
    const size_t margin = m->c->kind == CHECK_ELEMENTWISE ? 3 : 32;
    return m->c->views ? program_columns(m->p, draw_inputs(m, width + 2 * margin), margin, width)
                       : draw_inputs(m, width);
}

/* An output with others on both sides, which are part of the result; 0 without views. */
static value_id draw_output(maker *m, size_t width)
{
    return m->c->views ? program_columns(m->p, draw_inputs(m, width + 9), 4, width) : 0;
}

static value_id build_linear(maker *m)
{
    const check_case *c = m->c;
    linear_op linear = draw_linear(m, 1);
    const value_id in =
        c->tied ? program_embed(m->p, (embed_op){.table = linear.projections[0].weight}) : draw_operand(m, c->columns);
    const size_t width = c->rows * (activation_is_gated(c->activation) ? 1 : linear.projection_count);
    if (!c->views)
        return program_linear(m->p, in, linear, c->accumulate ? draw_inputs(m, width) : 0);
    const value_id out = draw_output(m, width);
    linear.accumulate = c->accumulate;
    program_linear_into(m->p, in, linear, out);
    return out;
}

static value_id build_heads(maker *m)
{
    const check_case *c = m->c;
    const gguf_tensor *weight = draw_projection(m, c->types[0], c->columns, c->rows, c->heads).weight;
    const value_id in = draw_operand(m, c->heads * (c->columns + c->other_columns));
    return program_head_linear(m->p, in, weight, draw_output(m, c->heads * (c->rows + c->other_columns)));
}

static value_id build_elementwise(maker *m)
{
    const check_case *c = m->c;
    const value_id x = draw_operand(m, c->broadcast ? 1 : c->columns);
    const value_id y = activation_is_gated(c->activation) ? draw_operand(m, c->columns) : 0;
    const value_id out = c->views ? draw_output(m, c->columns) : c->broadcast ? y : x;
    return program_elementwise(m->p, x, y, (elementwise_op){c->activation, LIMIT, 0.75F, c->accumulate}, out);
}

static value_id build_route(maker *m)
{
    const check_case *c = m->c;
    m->p->experts = c->experts;
    m->p->experts_used = c->experts_used;
    route_op route = {c->seed % 2, c->sigmoid, .groups = c->groups, .groups_used = c->groups_used};
    route.biases = c->route_biases ? draw_vector(m, c->experts, 0) : NULL;
    route.gains = c->route_gains ? draw_vector(m, c->experts, 2) : NULL;
    return program_route(m->p, draw_operand(m, c->experts), route);
}

static value_id build_experts(maker *m)
{
    const check_case *c = m->c;
    program *p = m->p;
    const value_id x = draw_inputs(m, c->columns), routes = build_route(m);
    const value_id hidden = program_expert_up(p, x, routes, draw_linear(m, c->experts));
    const projection down = draw_projection(m, c->types[1], c->rows, c->columns, c->experts);
    /* Zeros to add to, so that the experts are all of the result. */
    const value_id zeros =
        c->fresh ? 0 : program_embed(p, (embed_op){.table = new_tensor(m, TYPE_F32, c->columns, CHECK_VOCABULARY, 1)});
    return program_expert_down(p, hidden, routes, down, zeros);
}

static rope make_rope(maker *m, rope_style style, size_t pairs, double base)
{
    double *frequencies = arena_allocate(&m->p->constants, pairs * sizeof *frequencies);
    for (size_t i = 0; i < pairs; i++)
        frequencies[i] = pow(base, -(double)i / (double)pairs);
    return (rope){style, style == ROPE_NONE ? 0 : 2 * pairs, frequencies, .gain = 1};
}

static value_id add_attention(maker *m, attention_op a)
{
    a.query_norm = draw_norm(m, a.key_size);
    a.key_norm = draw_norm(m, a.value_size);
    value_id inputs = draw_inputs(m, attention_input_width(&a));
    inputs = a.borrows_kv ? program_select(m->p, inputs) : inputs;
    program_attention_input(m->p, inputs, a);
    m->p->layers++;
    return program_attention(m->p, inputs, a);
}

static value_id build_attention(maker *m)
{
    const check_case *c = m->c;
    attention_op a = {
        .layer = c->has_other_layer,
        .heads = c->heads,
        .kv_heads = c->kv_heads,
        .key_size = c->head_size,
        .value_size = c->values == VALUES_LATENT ? c->latent_size : c->head_size,
        .values = c->values,
        .kv_type = c->kv_type,
        .is_gated = c->is_gated,
        .normalizes_values = c->normalizes_values,
        .rope = c->has_other_layer ? WINDOW_ROPE : MAIN_ROPE,
        .scale = c->scale,
        .soft_cap = c->soft_cap,
        .sinks = c->has_sinks ? draw_vector(m, c->heads, 3) : NULL,
        .window = c->window,
        .sees_ahead = c->kind == CHECK_ENCODER,
    };
    /* At times only a part turns. */
    m->p->ropes[a.rope] = make_rope(m, c->rope, (a.key_size - first_turned(&a)) / 2 - c->seed % 2, 1e4);
    if (c->has_other_layer) {
        m->p->ropes[MAIN_ROPE] = make_rope(m, ROPE_HALVES, 6, 1e6);
        add_attention(m, (attention_op){.heads = 2, .kv_heads = 2, .key_size = 16, .value_size = 16});
    }
    const value_id attended = add_attention(m, a);
    a.borrows_kv = true;
    return c->borrows_kv ? add_attention(m, a) : attended;
}

static value_id build_encoder(maker *m)
{
    const check_case *c = m->c;
    const value_id attended = build_attention(m);
    const value_id activated = program_linear(m->p, attended, draw_linear(m, 1), 0);
    const value_id residual = c->accumulate ? draw_inputs(m, c->rows) : 0;
    const size_t size = c->rows / MAX_OF(c->norm_groups, 1);
    const norm_op n = {draw_norm(m, size), .size = size, .scale = c->norm_scale};
    return program_pool(m->p, program_norm_as(m->p, activated, n, residual), c->pool);
}

/* Some heads forget within a token and some hardly at all. An extreme case has inputs beyond fp16's range. */
static value_id build_delta(maker *m)
{
    const check_case *c = m->c;
    const size_t keys = c->kv_heads * c->head_size, values = c->heads * c->value_size, rates = 2 * (keys + values);
    delta_head *heads = arena_allocate(&m->p->constants, c->heads * sizeof *heads);
    for (size_t i = 0; i < c->heads; i++) {
        const size_t query = 2 * values + i % c->kv_heads * c->head_size;
        heads[i] = (delta_head){
            .query = (uint32_t)query,
            .key = (uint32_t)(query + keys),
            .value = (uint32_t)(2 * i * c->value_size),
            .gate = (uint32_t)((2 * i + 1) * c->value_size),
            .strength = (uint32_t)(rates + i),
            .decay = (uint32_t)(rates + c->heads + i),
            .decay_bias = draw_float(m),
            .decay_rate = -exp2f((float)(i % 3 * 4) - 7),
        };
    }
    delta_op delta = {c->heads, c->head_size, c->value_size, heads, .norm_epsilon = 1e-3F};
    delta.taps = draw_vector(m, c->heads * DELTA_TAPS * delta_channels(&delta), 0);
    delta.norm_weight = draw_vector(m, c->value_size, 1);
    m->p->layers = 1;
    const value_id in = draw_inputs(m, rates + 2 * c->heads);
    float *table = (float *)m->p->ops[0].embed.table->data;
    for (size_t i = 0; c->extreme && i < CHECK_VOCABULARY * (rates + 2 * c->heads); i++)
        table[i] *= 1e5F * draw_float(m);
    return program_delta(m->p, in, delta);
}

void check_build_program(const check_case *c, program *p)
{
    *p = (program){0};
    maker m = {c, p, 0};
    static value_id (*const builders[])(maker * m) = {
        [CHECK_LINEAR] = build_linear,   [CHECK_ATTENTION] = build_attention, [CHECK_EXPERTS] = build_experts,
        [CHECK_ENCODER] = build_encoder, [CHECK_HEADS] = build_heads,         [CHECK_ELEMENTWISE] = build_elementwise,
        [CHECK_ROUTE] = build_route,     [CHECK_DELTA] = build_delta,
    };
    const value_id result = builders[c->kind](&m);
    program_plan(p, p->values[result].rows == ROWS_OUTPUTS ? result : program_select(p, whole_value(p, result)));
}
