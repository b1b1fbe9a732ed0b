/* Keys and values in eight bits. Many queries widen them to fp16 once, and a few multiply them as they are stored. */
#pragma once

static uint16_t to_kv_bytes(const float *in, int8_t *out)
{
    const float scale = round_to_bytes(in, PANEL_ROWS, 0, out), largest = 515.5F; /* times 127, it still fits fp16 */
    return fp16_from_float(isfinite(scale) ? MIN_OF(scale, largest) : NAN);
}

ALWAYS_INLINE void load_kv_scales(const kv_block_q8 *block, float scales[PANEL_ROWS])
{
    UNROLLED (v, PANEL_VECTORS)
        store_floats(scales + v * LANES, load_fp16(block->scales + v * LANES));
}

/* Column 4 `quad` + `byte` of a block. It is cut to the bits that fp16 holds, so that both ways give the same sums. */
ALWAYS_INLINE floats load_kv(const kv_block_q8 *block, bool holds_values, const float *scales, size_t quad, size_t byte,
                             size_t vector)
{
    const floats scale = holds_values ? all_floats(scales[4 * quad + byte]) : load_floats(scales + vector * LANES);
    return (floats)((ints)(to_floats(signed_byte(load_ints(block->q[quad][vector * LANES]), byte)) * scale) & ~0x1fff);
}

ALWAYS_INLINE void expand_kv_as(const kv_block_q8 *in, bool holds_values, uint16_t *restrict out)
{
    float scales[PANEL_ROWS];
    load_kv_scales(in, scales);
    for (size_t quad = 0; quad < PANEL_ROWS / 4; quad++) {
        UNROLLED (v, PANEL_VECTORS) {
            UNROLLED (i, 4)
                store_fp16(out + (4 * quad + i) * PANEL_ROWS + v * LANES,
                           load_kv(in, holds_values, scales, quad, i, v));
        }
    }
}

static void expand_kv(const kv_block_q8 *in, bool holds_values, uint16_t *out)
{
    if (holds_values)
        expand_kv_as(in, true, out);
    else
        expand_kv_as(in, false, out);
}

/* The vectors of a block that one pass multiplies. */
typedef struct {
    const kv_block_q8 *block;
    bool holds_values;
    size_t first_vector;
    const float *scales;
} kv_pass;

ALWAYS_INLINE void add_kv_column(tile_shape shape, const tile *job, kv_pass pass, size_t quad, size_t byte,
                                 size_t index, floats sums[][PANEL_VECTORS])
{
    floats weights[PANEL_VECTORS];
    UNROLLED (v, shape.vectors)
        weights[v] = load_kv(pass.block, pass.holds_values, pass.scales, quad, byte, pass.first_vector + v);
    add_weights(shape, job, weights, index, sums);
}

/* As multiply_columns, on consecutive blocks. */
ALWAYS_INLINE void multiply_kv(bool holds_values, size_t tokens, const tile *shared_job)
{
    tile job = *shared_job; /* a copy, which stores through its pointers cannot change */
    const tile_shape shape = {TYPE_F16, false, tokens, tile_vectors(tokens, 4)};
    const size_t passes = PANEL_VECTORS / shape.vectors;
    const size_t prefetch_step = 4 * job.prefetch_bytes / (passes * CHUNK_COLUMNS);
    float scales[PANEL_ROWS];

    for (size_t first_vector = 0; first_vector < PANEL_VECTORS; first_vector += shape.vectors) {
        float *out = job.sums + first_vector * LANES;
        floats sums[FLOAT_TILE_TOKENS][PANEL_VECTORS];
        EACH_SUM (shape)
            sums[t][v] = job.overwrite ? (floats){0} : load_floats(out + t * job.sum_stride + v * LANES);
        kv_pass pass = {(const kv_block_q8 *)job.weights, holds_values, first_vector, scales};
        for (size_t done = 0, c = job.first_column; done < job.columns; pass.block++, c = 0) {
            const size_t end = MIN_OF(c + job.columns - done, PANEL_ROWS);
            load_kv_scales(pass.block, scales);
            for (; holds_values && c % 4 != 0 && c < end; c++, done++)
                add_kv_column(shape, &job, pass, c / 4, c % 4, done, sums);
            for (; c + 4 <= end; c += 4, done += 4) {
                UNROLLED (line, STREAMS * DIVIDE_UP(2, passes))
                    prefetch_line(&job, line);
                UNROLLED (i, 4)
                    add_kv_column(shape, &job, pass, c / 4, i, done + i, sums);
                advance_prefetch(&job, prefetch_step);
            }
            for (; c < end; c++, done++)
                add_kv_column(shape, &job, pass, c / 4, c % 4, done, sums);
        }
        EACH_SUM (shape)
            store_floats(out + t * job.sum_stride + v * LANES, sums[t][v]);
    }
}
