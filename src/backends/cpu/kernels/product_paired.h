/* Q4_K for many tokens, with fewer multiplications. Winograd's inner product gives two quads for one:
 *
 *   (w0 + 120 + x1) (w1 - 8 + x0) = w0 x0 + w1 x1 + (w0 + 120) (w1 - 8) + (x1 + 120) x0 - 8 x1
 *
 * The spare terms depend on the weights alone or on the inputs alone, so each is found once. The two additions run on
 * pipes that do not multiply. With inputs within PAIRED_LIMIT no byte overflows, and the sums are those of
 * multiply_quantized, bit for bit. */
#pragma once

/* A sum starts from the bits of ROUNDING_MAGIC, so that one subtraction turns it into a float and takes off the
 * weights' term. */
ALWAYS_INLINE void prepare_paired_starts(inputs_scale_256 *in)
{
    typedef uint64_t longs __attribute__((vector_size(VECTOR_BYTES)));
    int32_t terms[CHUNK_QUADS];
    UNROLLED (i, CHUNK_QUADS / LANES) {
        const ints x0 = load_ints(in->q + i * VECTOR_BYTES), x1 = (ints)((longs)x0 >> 32);
        const ints term = dot_quads(all_ints(0), add_to_bytes(x1, PAIRED_LIMIT), x0) -
                          dot_quads(all_ints(0), all_ints(EACH_BYTE(8)), x1);
        memcpy(terms + i * LANES, &term, sizeof term);
    }
    UNROLLED (group, 8) {
        int32_t start = (int32_t)float_to_bits(ROUNDING_MAGIC);
        UNROLLED (pair, PAIRED_QUADS / 2)
            start -= terms[8 * group + 2 * pair];
        in->paired_start[group] = start;
    }
}

/* After expand_weights. */
ALWAYS_INLINE void offset_paired_weights(unpacked_chunk *chunk)
{
    for (size_t group = 0; group < 8; group++) {
        UNROLLED (v, PANEL_VECTORS) {
            ints term = {0};
            UNROLLED (pair, PAIRED_QUADS / 2) {
                ints *w0 = &chunk->quads[8 * group + 2 * pair][v], *w1 = &chunk->quads[8 * group + 2 * pair + 1][v];
                *w0 = add_to_bytes(*w0, PAIRED_LIMIT);
                *w1 = add_to_bytes(*w1, -8);
                term = dot_quads(term, *w0, *w1);
            }
            chunk->k.paired_term[group][v] = to_floats(term) + ROUNDING_MAGIC;
        }
    }
}

ALWAYS_INLINE void multiply_paired_group(tile_shape shape, const tile *job, size_t group,
                                         floats totals[][PANEL_VECTORS])
{
    const unpacked_chunk *chunk = job->unpacked;
    ints sums[MAX_TILE_TOKENS][PANEL_VECTORS];
    EACH_SUM (shape)
        sums[t][v] = broadcast_word(&k_inputs(job->inputs, t)->paired_start[group]);
    UNROLLED (pair, 4) {
        const size_t quad = 8 * group + 2 * pair;
        ints w[2][PANEL_VECTORS];
        UNROLLED (i, 2) {
            prefetch_share(shape, job, 2 * pair + i);
            UNROLLED (v, shape.vectors)
                w[i][v] = chunk->quads[quad + i][v];
        }
        UNROLLED (t, shape.tokens) {
            const int8_t *x = k_inputs(job->inputs, t)->q + 4 * quad;
            const ints x0 = broadcast_word(x), x1 = broadcast_word(x + 4);
            UNROLLED (v, shape.vectors)
                sums[t][v] = 2 * pair < PAIRED_QUADS ? dot_paired_quads(sums[t][v], w[0][v], x1, w[1][v], x0)
                                                     : dot_quads(dot_quads(sums[t][v], w[0][v], x0), w[1][v], x1);
        }
    }
    EACH_SUM (shape)
        totals[t][v] = float_multiply_add((floats)sums[t][v] - chunk->k.paired_term[group][v], chunk->k.scale[group][v],
                                          totals[t][v]);
}

static void expand_paired(const tile *job)
{
    expand_weights(TYPE_Q4_K, job);
    offset_paired_weights(job->unpacked);
}

static void multiply_paired(const tile *shared_job)
{
    tile job = *shared_job; /* a copy, which stores through its pointers cannot change */
    const tile_shape shape = {TYPE_Q4_K, true, EXPANDED_TOKENS, PANEL_VECTORS};
    const size_t prefetch_step = job.prefetch_bytes / 8, input_share = EXPANDED_TOKENS * sizeof(inputs_scale_256) / 8;
    const char *later_inputs = job.inputs + 16 * input_share;
    floats totals[MAX_TILE_TOKENS][PANEL_VECTORS];
    EACH_SUM (shape)
        totals[t][v] = all_floats(0);
    for (size_t group = 0; group < 8; group++) {
        later_inputs = prefetch_onward(later_inputs, input_share);
        multiply_paired_group(shape, &job, group, totals);
        advance_prefetch(&job, prefetch_step);
    }
    add_totals(shape, &job, 0, totals);
}
