/* Alder Lake and later Intel processors without AVX-512. */
#include "backends/cpu/tiers/x86_256.h"

enum { TILE_TOKENS = 6, FEW_TOKENS = 12, Q8_BIASED = true };

ALWAYS_INLINE ints dot_pairs(ints sum, ints a, ints b)
{
    return (ints)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

ALWAYS_INLINE ints dot_quads(ints sum, ints weights, ints x)
{
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)weights, (__m256i)x);
}

#define dot_q8 dot_quads

#include "backends/cpu/kernels/sums_wide.h"

#define TIER_TABLE kernels_avx_vnni
#include "backends/cpu/kernels/table.h"
