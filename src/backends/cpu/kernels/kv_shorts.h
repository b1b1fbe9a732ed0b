/* Keys, values, queries and weights as 16-bit integers, for tiers that multiply pairs of those faster than floats.
 *
 * Each head of each token has a scale of its own. Scales are as fine as the 32-bit sums allow: a score is at most the
 * product of two lengths, and a weighted value at most the largest value times the sum of the weights. */
#pragma once

enum { LONGEST_KEY = 46000 }; /* and query: the root of 2^31, less room for rounding */
_Static_assert((size_t)SPAN_KEYS <= CHUNK_COLUMNS, "the sums of a span fit as those of a chunk do");

static uint16_t to_kv_shorts(const float *in, size_t count, bool holds_values, int16_t *out)
{
    const float largest = largest_size(in, count, 0);
    const float finest = holds_values
                             ? largest / LARGEST_SHORT
                             : MAX_OF(largest / INT16_MAX, sqrtf(sum_around(in, count, 0, true)) / LONGEST_KEY);
    const uint16_t scale = (uint16_t)((float_to_bits(isfinite(largest) ? finest : NAN) + 0xffff) >> 16); /* upwards */
    round_to_shorts(in, count, bf16_to_float(scale), out);
    return scale;
}

static void scale_sums(float *sums, size_t count, float scale)
{
    for (size_t i = 0; i < count; i += PANEL_ROWS) {
        UNROLLED (v, PANEL_VECTORS)
            store_floats(sums + i + v * LANES, to_floats(load_ints(sums + i + v * LANES)) * scale);
    }
}

static void softmax_on_shorts(score_tile *t)
{
    scaled_weights weights[MAX_TILE_TOKENS];
    softmax_of_tile(t, true, weights);
    for (size_t query = 0; query < t->queries; query++) {
        t->weight_scales[query] = scale_for_sum(weights[query].largest, weights[query].sum);
        round_to_shorts(t->scores[query], t->keys, t->weight_scales[query], t->weights[query]);
    }
}

#define PAIRS_KERNEL(unused, name, tokens)                                            \
    static void multiply_##name##_##tokens(const tile *job)                           \
    {                                                                                 \
        if ((tokens) <= FLOAT_TILE_TOKENS)                                            \
            multiply_columns(TYPE_F32, true, MIN_OF(tokens, FLOAT_TILE_TOKENS), job); \
    }
