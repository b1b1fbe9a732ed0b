/* Head norms and RoPE, and storing keys and values in their pages. Buffers on the stack are aligned, since a vector
 * that straddles two pages is many times slower. */
#include "backends/cpu/cpu.h"
#include "base/half.h"
#include "base/limits.h"

size_t cpu_angles_each(const program *p)
{
    return p->ropes[MAIN_ROPE].dimensions + p->ropes[WINDOW_ROPE].dimensions;
}

static float *angles_of(const cpu *c, rope_id id, const step_row *row)
{
    const program *p = c->host.program;
    return c->angles + row->token * cpu_angles_each(p) + (id == WINDOW_ROPE ? p->ropes[MAIN_ROPE].dimensions : 0);
}

static void turn_head(const cpu *c, const attention_op *a, const step_row *row, float *head)
{
    c->kernels->rotate(&c->host.program->ropes[a->rope], angles_of(c, a->rope, row), head + first_turned(a));
}

static void prepare_queries(const cpu *c, const attention_op *a, const step_row *row, size_t kv_head, float *inputs)
{
    const float gain = rope_query_gain(&c->host.program->ropes[a->rope], row->position);
    const size_t group = attention_group(a);
    for (size_t head = kv_head * group; head < (kv_head + 1) * group; head++) {
        float *query = inputs + query_column(a, head);
        if (a->query_norm.kind != NORM_NONE)
            c->kernels->normalize(&a->query_norm, query, a->key_size, query);
        turn_head(c, a, row, query);
        for (size_t i = 0; i < a->key_size && gain != 1; i++)
            query[i] *= gain;
    }
}

static void store_key_shorts(const shorts_kernels *kernels, const attention_op *a, const float *key, size_t position,
                             char *piece)
{
    _Alignas(CACHE_LINE_BYTES) int16_t rounded[LIMIT_KEY_SIZE];
    int16_t *column = (int16_t *)piece + key_offset(a, position) + position % PANEL_ROWS;
    ((kv_scales *)(piece + kv_scales_offset(a)))->keys[position % KV_PAGE_TOKENS] =
        kernels->round_head(key, ROUND_UP(a->key_size, PANEL_ROWS), false, rounded);
    for (size_t i = 0, size = a->key_size; i < size; i += 2)
        memcpy(column + i * PANEL_ROWS, rounded + i, 2 * sizeof *rounded);
}

static void store_value_shorts(const shorts_kernels *kernels, const attention_op *a, const float *value,
                               size_t position, char *piece)
{
    _Alignas(CACHE_LINE_BYTES) int16_t rounded[LIMIT_KEY_SIZE];
    ((kv_scales *)(piece + kv_scales_offset(a)))->values[position % KV_PAGE_TOKENS] =
        kernels->round_head(value, padded_value_size(a), true, rounded);
    for (size_t first = 0; first < a->value_size; first += PANEL_ROWS) {
        int16_t *column = (int16_t *)piece + value_offset(a, position / 2 * 2, first) + position % 2;
        UNROLLED (i, PANEL_ROWS)
            column[2 * i] = rounded[first + i];
    }
}

static void store_key(const cpu *c, const attention_op *a, const float *key, size_t position, char *piece)
{
    const size_t offset = key_offset(a, position), token = position % PANEL_ROWS;
    if (a->kv_type == KV_F16) {
        uint16_t halves[LIMIT_KEY_SIZE], *column = (uint16_t *)piece + offset;
        c->kernels->to_fp16(key, ROUND_UP(a->key_size, PANEL_ROWS), halves);
        for (size_t i = 0, size = a->key_size; i < size; i++)
            column[i * PANEL_ROWS] = halves[i];
        return;
    }
    kv_block_q8 *block = (kv_block_q8 *)piece + offset / KV_BLOCK;
    for (size_t first = 0; first < a->key_size; first += PANEL_ROWS, block++) {
        int8_t bytes[PANEL_ROWS];
        block->scales[token] = c->kernels->to_kv_bytes(key + first, bytes);
        for (size_t i = 0; i < PANEL_ROWS / 4; i++)
            memcpy(block->q[i][token], bytes + 4 * i, 4);
    }
}

static void store_value(const cpu *c, const attention_op *a, const float *value, size_t position, char *piece)
{
    const size_t token = position % PANEL_ROWS;
    for (size_t first = 0; first < a->value_size; first += PANEL_ROWS) {
        const size_t offset = value_offset(a, position, first);
        if (a->kv_type == KV_F16) {
            c->kernels->to_fp16(value + first, PANEL_ROWS, (uint16_t *)piece + offset);
            continue;
        }
        kv_block_q8 *block = (kv_block_q8 *)piece + offset / KV_BLOCK;
        int8_t bytes[PANEL_ROWS];
        block->scales[token] = c->kernels->to_kv_bytes(value + first, bytes);
        for (size_t i = 0; i < PANEL_ROWS; i++)
            block->q[token / 4][i][token % 4] = bytes[i];
    }
}

/* `padded` has zeros after the head. */
static void store_head(const cpu *c, const op *o, const step_row *row, size_t kv_head, const float *inputs,
                       float *padded)
{
    const attention_op *a = &o->attention;
    char *piece = kv_piece(&c->host, o, row, kv_head, row->position);
    memcpy(padded, inputs + key_column(a, kv_head), a->key_size * sizeof(float));
    if (a->key_norm.kind != NORM_NONE)
        c->kernels->normalize(&a->key_norm, padded, a->value_size, padded);
    turn_head(c, a, row, padded);
    const shorts_kernels *on_shorts = kernels_on_shorts_for(c, a);
    if (on_shorts)
        store_key_shorts(on_shorts, a, padded, row->position, piece);
    else
        store_key(c, a, padded, row->position, piece);
    if (a->values == VALUES_LATENT)
        return;
    memcpy(padded, inputs + value_column(a, kv_head), a->value_size * sizeof(float));
    if (a->normalizes_values)
        c->kernels->to_unit_rms(padded, a->value_size, a->key_norm.epsilon);
    if (on_shorts)
        store_value_shorts(on_shorts, a, padded, row->position, piece);
    else
        store_value(c, a, padded, row->position, piece);
}

static void prefetch_heads(const attention_op *a, const float *inputs, size_t kv_head)
{
    prefetch_range(inputs + query_column(a, kv_head * attention_group(a)),
                   query_column(a, attention_group(a)) * sizeof(float));
    if (a->borrows_kv)
        return;
    prefetch_range(inputs + key_column(a, kv_head), a->key_size * sizeof(float));
    prefetch_range(inputs + value_column(a, kv_head), a->value_size * sizeof(float));
}

static void find_angles(const cpu *c, const step_rows *rows, const pool_thread *thread)
{
    for (size_t i = 0; pool_next_task(thread, rows->count, &i);) {
        for (rope_id id = 0; id < ROPE_COUNT; id++)
            host_rope_angles(&c->host.program->ropes[id], rows->items[i].position, angles_of(c, id, &rows->items[i]));
    }
    pool_barrier(thread);
}

void cpu_attention_input(backend *self, const op *o, const pool_thread *thread)
{
    const cpu *c = (const cpu *)self;
    const attention_op *a = &o->attention;
    const step_rows *rows = host_rows(self, o);
    if (a == program_first_attention(self->program))
        find_angles(c, rows, thread);

    /* The keys of 32 tokens share their cache lines, so one task writes them all. */
    const size_t blocks = DIVIDE_UP(rows->count, PANEL_ROWS);
    _Alignas(CACHE_LINE_BYTES) float padded[LIMIT_KEY_SIZE] = {0};
    for (size_t task = 0; pool_next_task(thread, a->kv_heads * blocks, &task);) {
        const size_t first = task % blocks * PANEL_ROWS, kv_head = task / blocks;
        for (size_t i = first; i < MIN_OF(first + PANEL_ROWS, rows->count); i++) {
            prefetch_heads(a, host_row(self, o->in, i + 1), kv_head);
            prepare_queries(c, a, &rows->items[i], kv_head, host_row(self, o->in, i));
            if (!a->borrows_kv)
                store_head(c, o, &rows->items[i], kv_head, host_row(self, o->in, i), padded);
        }
    }
}
