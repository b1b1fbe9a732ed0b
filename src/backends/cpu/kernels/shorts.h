/* Rounding to 16-bit integers, for tiers that multiply pairs of those faster than floats. */
#pragma once

/* A sum of products is at most the largest number on one side times the sum of the sizes on the other, each of which
 * rounding may raise. */
enum { LARGEST_SHORT = 8191, LARGEST_SHORTS_SUM = INT32_MAX / LARGEST_SHORT - CHUNK_COLUMNS };

/* The finest scale for the side whose sum counts. It keeps a NaN in the sum. */
ALWAYS_INLINE float scale_for_sum(float largest, float sum)
{
    const float by_largest = largest * (1.0F / INT16_MAX), by_sum = sum * (1.0F / LARGEST_SHORTS_SUM);
    return by_largest > by_sum ? by_largest : by_sum;
}

ALWAYS_INLINE void round_to_shorts(const float *restrict in, size_t count, float scale, int16_t *restrict out)
{
    const float inverse = scale > 1e-30F ? 1 / scale : 0;
    for (size_t i = 0; i < count; i += PANEL_ROWS) {
        ints rounded[PANEL_VECTORS];
        UNROLLED (v, PANEL_VECTORS)
            rounded[v] = round_scaled(load_floats(in + i + v * LANES), inverse);
        store_int16(out + i, rounded);
    }
}

static void prepare_shorts(const float *in, size_t columns, inputs_shorts *out)
{
    const size_t count = ROUND_UP(columns, PANEL_ROWS);
    float padded[CHUNK_COLUMNS];
    if (count > columns) {
        memset(padded + columns, 0, (count - columns) * sizeof(float));
        in = memcpy(padded, in, columns * sizeof(float));
    }
    floats sums[PANEL_VECTORS] = {0};
    for (size_t i = 0; i < count; i += PANEL_ROWS) {
        UNROLLED (v, PANEL_VECTORS)
            sums[v] += (floats)(load_ints(in + i + v * LANES) & INT32_MAX);
    }
    UNROLLED (v, PANEL_VECTORS - 1)
        sums[0] += sums[v + 1];
    out->scale = scale_for_sum(largest_size(in, count, 0), lane_sum(sums[0]));
    round_to_shorts(in, count, out->scale, out->q);
}
