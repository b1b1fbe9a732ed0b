/* Loops that find the ceilings. */
#pragma once

enum { PEAK_CHAINS = 12 }; /* independent sums: enough to hide any latency, and few enough for 16 registers */

static double stream_memory(const char *start, size_t bytes)
{
    enum { READERS = 4, LEAD_BYTES = 512 };
    const size_t length = bytes / READERS / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    for (size_t at = 0; at < length; at += CACHE_LINE_BYTES) {
        UNROLLED (reader, READERS) {
            PREFETCH(start + reader * length + at + LEAD_BYTES);
            (void)*(const volatile char *)(start + reader * length + at);
        }
    }
    return (double)(READERS * length);
}

static double multiply_integers(size_t rounds)
{
    ints sums[PEAK_CHAINS] = {0}, weights = all_ints(1);
    for (size_t round = 0; round < rounds; round++) {
        UNROLLED (i, PEAK_CHAINS) {
            IN_REGISTER(weights); /* so that no product is shared */
            add_products(&sums[i], &weights, weights, 1, false);
            IN_REGISTER(sums[i]);
        }
    }
    return 2.0 * VECTOR_BYTES * PEAK_CHAINS * (double)rounds;
}

static double multiply_floats(size_t rounds)
{
    floats sums[PEAK_CHAINS] = {0}, weights = all_floats(1);
    for (size_t round = 0; round < rounds; round++) {
        UNROLLED (i, PEAK_CHAINS) {
            IN_REGISTER(weights); /* so that no product is shared */
            sums[i] = float_multiply_add(weights, weights, sums[i]);
            IN_REGISTER(sums[i]);
        }
    }
    return 2.0 * LANES * PEAK_CHAINS * (double)rounds;
}
