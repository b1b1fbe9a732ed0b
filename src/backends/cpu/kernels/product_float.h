/* A chunk of float weights times a tile of fp32 inputs. Keys and values are laid out as such chunks too.
 *
 * With `in_pairs`, the four bytes of each fp32 weight and input are two 16-bit integers, and the sums are integers.
 * Two columns of 16-bit floats then count as one, and are rounded to such a pair as they are loaded. */
#pragma once

ALWAYS_INLINE floats load_weights(weight_type type, const char *column, size_t vector)
{
    if (type == TYPE_F32)
        return load_floats((const float *)column + vector * LANES);
    const uint16_t *halves = (const uint16_t *)column + vector * LANES;
    return type == TYPE_F16 ? load_fp16(halves) : load_bf16(halves);
}

ALWAYS_INLINE floats round_two_columns(weight_type type, const char *columns, size_t vector, floats inverse)
{
    words rounded[2];
    UNROLLED (i, 2)
        rounded[i] = (words)float_multiply_add(load_weights(type, columns + i * FACTORS_BYTES, vector), inverse,
                                               all_floats(ROUNDING_MAGIC));
    return (floats)((rounded[0] & 0xffff) | rounded[1] << 16);
}

ALWAYS_INLINE void add_weights(tile_shape shape, const tile *job, const floats *weights, size_t index,
                               floats sums[][PANEL_VECTORS])
{
    UNROLLED (t, shape.tokens) {
        const floats x = all_floats(((const float *)job->inputs)[t * job->input_stride + index]);
        UNROLLED (v, shape.vectors) {
            sums[t][v] = float_multiply_add(weights[v], x, sums[t][v]);
            IN_REGISTER(sums[t][v]);
        }
    }
}

#ifndef dot_two_pairs
/* dot_pairs twice, on sums that are held in vectors of floats. */
ALWAYS_INLINE void dot_two_pairs(floats sums[2], const floats weights[2], ints x)
{
    UNROLLED (i, 2) {
        sums[i] = (floats)dot_pairs((ints)sums[i], (ints)weights[i], x);
        IN_REGISTER(sums[i]);
    }
}
#endif

ALWAYS_INLINE void add_pairs(tile_shape shape, const tile *job, const floats *weights, size_t index,
                             floats sums[][PANEL_VECTORS])
{
    UNROLLED (t, shape.tokens) {
        const ints x = broadcast_word((const float *)job->inputs + t * job->input_stride + index);
        UNROLLED (i, shape.vectors / 2)
            dot_two_pairs(sums[t] + 2 * i, weights + 2 * i, x);
    }
}

ALWAYS_INLINE void add_column(tile_shape shape, bool in_pairs, const tile *job, const char *column, size_t index,
                              const floats *inverses, floats sums[][PANEL_VECTORS])
{
    floats weights[PANEL_VECTORS];
    UNROLLED (v, shape.vectors)
        weights[v] = in_pairs && has_halves(shape.type) ? round_two_columns(shape.type, column, v, inverses[v])
                                                        : load_weights(shape.type, column, v);
    if (in_pairs)
        add_pairs(shape, job, weights, index, sums);
    else
        add_weights(shape, job, weights, index, sums);
}

/* The pointer is opaque, or gcc would work out every address ahead and keep them all through the loop. */
ALWAYS_INLINE void move_sums(tile_shape shape, const tile *job, size_t first_vector, bool stores,
                             floats sums[][PANEL_VECTORS])
{
    const size_t stride = job->sum_stride;
    float *row = job->sums + first_vector * LANES;
    UNROLLED (t, shape.tokens) {
        __asm__ volatile("" : "+r"(row));
        UNROLLED (v, shape.vectors) {
            if (stores)
                store_floats(row + v * LANES, sums[t][v]);
            else
                sums[t][v] = load_floats(row + v * LANES);
        }
        row += stride;
    }
}

/* One pass over a chunk, for some of the panel's vectors. */
ALWAYS_INLINE void add_columns(tile_shape shape, bool in_pairs, tile *job, size_t first_vector, const floats *inverses,
                               floats sums[][PANEL_VECTORS])
{
    enum { COLUMNS_AT_ONCE = 4 };
    const size_t passes = PANEL_VECTORS / shape.vectors;
    const size_t column_bytes = in_pairs ? LINE_BYTES : interleaved_bytes(shape.type);
    const size_t lines = STREAMS * DIVIDE_UP(COLUMNS_AT_ONCE * column_bytes, passes * STREAMS * CACHE_LINE_BYTES);
    const size_t prefetch_step = COLUMNS_AT_ONCE * job->prefetch_bytes / (passes * CHUNK_COLUMNS);

    const char *column = job->weights + first_vector * interleaved_bytes(shape.type) / PANEL_VECTORS;
    size_t c = 0;
    for (; c + COLUMNS_AT_ONCE <= job->columns; c += COLUMNS_AT_ONCE) {
        UNROLLED (i, COLUMNS_AT_ONCE) {
            UNROLLED (line, lines * (i + 1) / COLUMNS_AT_ONCE - lines * i / COLUMNS_AT_ONCE)
                prefetch_line(job, lines * i / COLUMNS_AT_ONCE + line);
            add_column(shape, in_pairs, job, column + (c + i) * column_bytes, c + i, inverses, sums);
        }
        advance_prefetch(job, prefetch_step);
    }
    for (; c < job->columns; c++)
        add_column(shape, in_pairs, job, column + c * column_bytes, c, inverses, sums);
}

ALWAYS_INLINE void multiply_columns(weight_type type, bool in_pairs, size_t tokens, const tile *shared_job)
{
    tile job = *shared_job; /* a copy, which stores through its pointers cannot change */
    const tile_shape shape = {type, false, tokens, tile_vectors(tokens, 2)};
    for (size_t first_vector = 0; first_vector < PANEL_VECTORS; first_vector += shape.vectors) {
        floats sums[FLOAT_TILE_TOKENS][PANEL_VECTORS];
        EACH_SUM (shape)
            sums[t][v] = (floats){0};
        if (!job.overwrite)
            move_sums(shape, shared_job, first_vector, false, sums);
        add_columns(shape, in_pairs, &job, first_vector, NULL, sums);
        move_sums(shape, shared_job, first_vector, true, sums);
    }
}
