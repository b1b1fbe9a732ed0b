/* A chunk of quantised weights times a tile of int8 inputs. One body serves every type, token count and tier; all
 * parameters but the job are constants where it is instantiated. */
#pragma once

enum { MAX_TILE_VECTORS = MIN_OF(2 * TILE_VECTORS, PANEL_VECTORS) };

typedef struct {
    weight_type type;
    bool expanded;
    size_t tokens, vectors;
} tile_shape;

#define EACH_SUM(shape)          \
    UNROLLED (t, (shape).tokens) \
        UNROLLED (v, (shape).vectors)

ALWAYS_INLINE const inputs_scale_32 *small_inputs(const char *inputs, size_t token)
{
    return (const inputs_scale_32 *)inputs + token;
}

ALWAYS_INLINE const inputs_scale_256 *k_inputs(const char *inputs, size_t token)
{
    return (const inputs_scale_256 *)inputs + token;
}

ALWAYS_INLINE ints starting_sum(weight_type type, const char *inputs, size_t token, size_t group)
{
    if (type == TYPE_Q6_K)
        return broadcast_word(&k_inputs(inputs, token)->start[group]);
    if (input_kind_of(type) == INPUT_SCALE_256 || type == TYPE_Q4_1 || (type == TYPE_Q8_0 && !Q8_BIASED))
        return all_ints(0);
    const size_t bias = type == TYPE_Q4_0 ? BIAS_8 : type == TYPE_Q8_0 ? BIAS_128 : BIAS_16;
    return broadcast_word(&small_inputs(inputs, token)->start[bias][group]);
}

/* A narrow sum holds 16 products of Q4_K, or of the centred Q5_0 and Q5_1, but only 8 of Q5_K. */
ALWAYS_INLINE size_t sum_quads(weight_type type)
{
    return SUMS_ARE_NARROW && type == TYPE_Q5_K ? 4 : group_quads(type);
}

/* Adds one group's products to `totals`, which hold scaled_total for the K types and floats for the others. */
ALWAYS_INLINE void multiply_group(tile_shape shape, const tile *job, size_t first_vector, size_t round, size_t turn,
                                  ints totals[][MAX_TILE_VECTORS])
{
    const weight_type type = shape.type;
    const unpacked_chunk *chunk = job->unpacked;
    const size_t group = group_index(type, round, turn), first_quad = group * group_quads(type);
    const char *inputs = job->inputs;
    UNROLLED (part, group_quads(type) / sum_quads(type)) {
        ints sums[TILE_TOKENS][MAX_TILE_VECTORS];
        UNROLLED (i, sum_quads(type)) {
            const size_t quad = part * sum_quads(type) + i;
            ints weights[MAX_TILE_VECTORS];
            UNROLLED (v, shape.vectors) {
                weights[v] = shape.expanded ? chunk->quads[first_quad + quad][first_vector + v]
                                            : unpack_quad(type, job->weights, round, turn, quad, first_vector + v);
                IN_REGISTER(weights[v]);
            }
            UNROLLED (t, shape.tokens) {
                const ints x = broadcast_word(inputs + t * input_bytes(input_kind_of(type)) + 4 * (first_quad + quad));
                UNROLLED (v, shape.vectors) {
                    const ints before = i == 0 ? starting_sum(type, inputs, t, group) : sums[t][v];
                    sums[t][v] = type == TYPE_Q8_0 ? dot_q8(before, weights[v], x) : dot_quads(before, weights[v], x);
                    IN_REGISTER(sums[t][v]);
                }
            }
        }
        EACH_SUM(shape)
        {
            if (input_kind_of(type) == INPUT_SCALE_256) {
                totals[t][v] =
                    (ints)add_scaled((scaled_total)totals[t][v], sums[t][v], chunk->k.scale[group][first_vector + v]);
                continue;
            }
            const inputs_scale_32 *in = small_inputs(inputs, t);
            const floats sum = to_floats(type == TYPE_Q8_0 ? sums[t][v] : sum_value(sums[t][v]));
            floats total = float_multiply_add(sum, chunk->small.scale[group][first_vector + v] * in->scale[group],
                                              (floats)totals[t][v]);
            if (has_minimums(type))
                total = float_multiply_add(chunk->small.offset[group][first_vector + v],
                                           all_floats(in->scaled_sum[group]), total);
            totals[t][v] = (ints)total;
        }
    }
}

ALWAYS_INLINE void add_totals(tile_shape shape, const tile *job, size_t first_vector, ints totals[][MAX_TILE_VECTORS])
{
    const unpacked_chunk *chunk = job->unpacked;
    EACH_SUM(shape)
    {
        const size_t vector = first_vector + v;
        float *out = job->sums + t * PANEL_ROWS + vector * LANES;
        if (input_kind_of(shape.type) == INPUT_SCALE_32) {
            store_floats(out, load_floats(out) + (floats)totals[t][v]);
            continue;
        }
        const inputs_scale_256 *in = k_inputs(job->inputs, t);
        floats total = total_value((scaled_total)totals[t][v]) * chunk->k.d[vector];
        if (has_minimums(shape.type)) { /* they are a small product of their own, with the sums of the groups */
            ints minimums = all_ints(0);
            UNROLLED (i, 4)
                minimums = dot_pairs(minimums, chunk->k.minimum_pairs[i][vector], broadcast_word(&in->sum[2 * i]));
            total = float_multiply_add(-to_floats(minimums), chunk->k.dmin[vector], total);
        }
        store_floats(out, float_multiply_add(total, all_floats(in->scale), load_floats(out)));
    }
}

ALWAYS_INLINE void multiply_quantized(weight_type type, bool expanded, size_t tokens, const tile *shared_job)
{
    const tile job = *shared_job; /* a copy, which stores through its pointers cannot change */
    const tile_shape shape = {type, expanded, tokens, 2 * tokens <= TILE_TOKENS ? MAX_TILE_VECTORS : TILE_VECTORS};
    const size_t passes = PANEL_VECTORS / shape.vectors, rounds = round_count(type, job.columns);
    const size_t full_groups = passes * CHUNK_QUADS / group_quads(type);
    const size_t prefetch_step = job.prefetch_bytes / full_groups;
    const size_t input_share = tokens * input_bytes(input_kind_of(type)) / full_groups;
    const char *prefetch = job.prefetch, *later_inputs = job.inputs + 2 * full_groups * input_share;

    for (size_t first_vector = 0; first_vector < PANEL_VECTORS; first_vector += shape.vectors) {
        ints totals[TILE_TOKENS][MAX_TILE_VECTORS];
        EACH_SUM(shape)
        totals[t][v] = all_ints(0);
        for (size_t round = 0; round < rounds; round++) {
            UNROLLED (turn, round_groups(type)) {
                const char *line = prefetch;
                prefetch += prefetch_step;
                do
                    PREFETCH(line);
                while ((line += CACHE_LINE_BYTES) < prefetch);
                if (expanded) {
                    UNROLLED (i, DIVIDE_UP(input_share, CACHE_LINE_BYTES))
                        PREFETCH(later_inputs + i * CACHE_LINE_BYTES);
                    later_inputs += input_share;
                }
                multiply_group(shape, &job, first_vector, round, turn, totals);
                if (!TOTALS_FIT_REGISTERS && tokens * shape.vectors > 4)
                    IN_MEMORY(totals);
            }
        }
        add_totals(shape, &job, first_vector, totals);
    }
}
