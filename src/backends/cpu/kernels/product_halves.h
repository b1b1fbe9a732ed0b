/* F16 and BF16 weights times inputs, both rounded to 16-bit integers.
 *
 * Each row and each token has a scale for each chunk. Weights are rounded in registers, or for many tokens once, by
 * `expand_halves`, with the same results. */
#pragma once

_Static_assert(CHUNK_COLUMNS / 2 * LINE_BYTES <= UNPACKED_BYTES, "the caller's buffer holds a chunk of pairs");

ALWAYS_INLINE floats weight_scales(weight_type type, const tile *job, size_t vector)
{
    return float_max(all_floats(1e-30F), load_weights(type, job->largest, vector)) * (1.0F / LARGEST_SHORT);
}

ALWAYS_INLINE void expand_halves(weight_type type, const tile *job)
{
    floats inverses[PANEL_VECTORS];
    UNROLLED (v, PANEL_VECTORS)
        inverses[v] = 1 / weight_scales(type, job, v);
    const char *columns = job->weights;
    float *out = job->unpacked;
    for (size_t pairs = DIVIDE_UP(job->columns, 2); pairs > 0; pairs--, columns += LINE_BYTES, out += PANEL_ROWS) {
        UNROLLED (v, PANEL_VECTORS)
            store_floats(out + v * LANES, round_two_columns(type, columns, v, inverses[v]));
    }
}

ALWAYS_INLINE void multiply_halves(weight_type type, bool expanded, size_t tokens, const tile *shared_job)
{
    tile job = *shared_job;
    job.weights = expanded ? job.unpacked : job.weights;
    job.columns = DIVIDE_UP(job.columns, 2);
    job.prefetch_bytes *= 2;
    job.input_stride = sizeof(inputs_shorts) / sizeof(float);
    const tile_shape shape = {expanded ? TYPE_F32 : type, false, tokens, tile_vectors(tokens, 2)};

    for (size_t first_vector = 0; first_vector < PANEL_VECTORS; first_vector += shape.vectors) {
        floats sums[FLOAT_TILE_TOKENS][PANEL_VECTORS], inverses[PANEL_VECTORS];
        UNROLLED (v, shape.vectors)
            inverses[v] = 1 / weight_scales(type, shared_job, first_vector + v);
        EACH_SUM (shape)
            sums[t][v] = (floats){0};
        add_columns(shape, true, &job, first_vector, inverses, sums);
        FORGET_LOADS();
        UNROLLED (v, shape.vectors) {
            const floats scales = weight_scales(type, shared_job, first_vector + v);
            UNROLLED (t, tokens) {
                const inputs_shorts *in = (const inputs_shorts *)job.inputs + t;
                float *total = shared_job->sums + t * PANEL_ROWS + (first_vector + v) * LANES;
                const floats sum = to_floats((ints)sums[t][v]) * scales;
                store_floats(total, float_multiply_add(sum, all_floats(in->scale), load_floats(total)));
            }
        }
    }
}
