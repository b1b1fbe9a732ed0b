/* A chunk of float weights times a tile of fp32 inputs. Keys and values are laid out as such chunks too. */
#pragma once

ALWAYS_INLINE floats load_weights(weight_type type, const char *column, size_t vector)
{
    if (type == TYPE_F32)
        return load_floats((const float *)column + vector * LANES);
    const uint16_t *halves = (const uint16_t *)column + vector * LANES;
    return type == TYPE_F16 ? load_fp16(halves) : load_bf16(halves);
}

ALWAYS_INLINE void multiply_float(weight_type type, size_t tokens, const tile *shared_job)
{
    const tile job = *shared_job; /* a copy, which stores through its pointers cannot change */
    const size_t vectors = 2 * tokens <= FLOAT_TILE_TOKENS ? MAX_TILE_VECTORS : TILE_VECTORS;
    const tile_shape shape = {type, false, tokens, vectors};
    const size_t passes = PANEL_VECTORS / vectors, column_bytes = interleaved_bytes(type);
    const size_t prefetch_step = DIVIDE_UP(job.prefetch_bytes, passes * job.columns);
    const char *prefetch = job.prefetch;

    for (size_t first_vector = 0; first_vector < PANEL_VECTORS; first_vector += vectors) {
        float *out = job.sums + first_vector * LANES;
        floats sums[FLOAT_TILE_TOKENS][MAX_TILE_VECTORS];
        EACH_SUM(shape)
        sums[t][v] = job.overwrite ? (floats){0} : load_floats(out + t * job.sum_stride + v * LANES);
        const char *column = job.weights;
        for (size_t c = 0; c < job.columns; c++, column += column_bytes, prefetch += prefetch_step) {
            UNROLLED (line, DIVIDE_UP(column_bytes / passes, CACHE_LINE_BYTES))
                PREFETCH(prefetch + line * CACHE_LINE_BYTES);
            floats weights[MAX_TILE_VECTORS];
            UNROLLED (v, vectors)
                weights[v] = load_weights(type, column, first_vector + v);
            UNROLLED (t, tokens) {
                const floats x = all_floats(((const float *)job.inputs)[t * job.input_stride + c]);
                UNROLLED (v, vectors)
                    sums[t][v] = float_multiply_add(weights[v], x, sums[t][v]);
            }
        }
        EACH_SUM(shape)
        store_floats(out + t * job.sum_stride + v * LANES, sums[t][v]);
    }
}
