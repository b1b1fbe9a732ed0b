/* From a tile's scores to its weights. A span is too short to hide the latency of one query's steps, so several queries
 * go together; each still adds up in the same order. */
#pragma once

#include <math.h>

enum { QUERIES_AT_ONCE = REGISTERS / 8 };

/* Of a query's weights, once each is multiplied by its value's scale. */
typedef struct {
    float largest, sum;
} scaled_weights;

/* Returns whether that changed any score. */
static inline bool cap_and_mask(score_tile *t, size_t query)
{
    float *scores = t->scores[query];
    const key_range seen = t->seen[query];
    const size_t keys = t->keys;
    const float cap = t->cap;
    for (size_t i = 0; i < keys && cap > 0; i += LANES)
        store_floats(scores + i, times_sigmoid(all_floats(2 * cap), 2 / cap * load_floats(scores + i)) - cap);
    /* Overwritten rather than multiplied away: the keys past a sequence's end are stale and may be anything. */
    for (size_t i = 0; i < seen.first; i++)
        scores[i] = NO_SCORE;
    for (size_t i = seen.end; i < keys; i++)
        scores[i] = NO_SCORE;
    return cap > 0 || seen.first > 0 || seen.end < keys;
}

/* With `from_sums`, it also turns the integer sums into scores. */
ALWAYS_INLINE void find_exponents(score_tile *t, size_t first, size_t count, bool from_sums)
{
    float(*scores)[SCORE_STRIDE] = t->scores + first;
    const float *key_scales = t->key_scales;
    floats largest[QUERIES_AT_ONCE], scales[QUERIES_AT_ONCE];
    UNROLLED (q, count) {
        largest[q] = all_floats(NO_SCORE / 2); /* so that a span with no keys gives no weight */
        scales[q] = all_floats(from_sums ? t->query_scales[first + q] : 1);
    }
    for (size_t i = 0, keys = t->keys; i < keys; i += LANES) {
        const floats of_keys = from_sums ? load_floats(key_scales + i) : all_floats(1);
        UNROLLED (q, count) {
            floats x = load_floats(scores[q] + i);
            if (from_sums) {
                x = to_floats((ints)x) * scales[q] * of_keys;
                store_floats(scores[q] + i, x);
            }
            largest[q] = keep_largest(largest[q], x);
        }
    }
    UNROLLED (q, count)
        t->states[first + q].exponent = ceilf(largest_lane(largest[q]));
}

ALWAYS_INLINE void weigh_scores(score_tile *t, size_t first, size_t count, bool on_shorts, scaled_weights *out)
{
    float(*scores)[SCORE_STRIDE] = t->scores + first;
    const float *value_scales = t->value_scales;
    floats exponents[QUERIES_AT_ONCE], totals[QUERIES_AT_ONCE] = {0};
    floats largest[QUERIES_AT_ONCE] = {0}, sums[QUERIES_AT_ONCE] = {0};
    UNROLLED (q, count)
        exponents[q] = all_floats(t->states[first + q].exponent);
    for (size_t i = 0, keys = t->keys; i < keys; i += LANES) {
        floats weights[QUERIES_AT_ONCE];
        UNROLLED (q, count)
            weights[q] = load_floats(scores[q] + i) - exponents[q];
        powers_of_two(weights, count);
        UNROLLED (q, count) {
            totals[q] += weights[q];
            if (on_shorts) {
                weights[q] *= load_floats(value_scales + i);
                largest[q] = float_max(largest[q], weights[q]);
                sums[q] += weights[q];
            }
            store_floats(scores[q] + i, weights[q]);
        }
    }
    UNROLLED (q, count) {
        t->states[first + q].total = lane_sum(totals[q]);
        if (on_shorts)
            out[first + q] = (scaled_weights){largest_lane(largest[q]), lane_sum(sums[q])};
    }
}

ALWAYS_INLINE void softmax_of_queries(score_tile *t, size_t first, size_t count, bool on_shorts, scaled_weights *out)
{
    if (on_shorts)
        find_exponents(t, first, count, true);
    bool is_changed = false;
    for (size_t q = 0; q < count; q++)
        is_changed |= cap_and_mask(t, first + q);
    if (is_changed || !on_shorts)
        find_exponents(t, first, count, false);
    weigh_scores(t, first, count, on_shorts, out);
}

ALWAYS_INLINE void softmax_of_tile(score_tile *t, bool on_shorts, scaled_weights *out)
{
    size_t first = 0;
    UNROLLED (halvings, (size_t)__builtin_ctz(QUERIES_AT_ONCE) + 1) {
        const size_t count = QUERIES_AT_ONCE >> halvings;
        for (; first + count <= t->queries; first += count)
            softmax_of_queries(t, first, count, on_shorts, out);
    }
}

static void softmax(score_tile *t)
{
    softmax_of_tile(t, false, NULL);
}
