/* Alder Lake and later Intel processors without AVX-512. */
#include "backends/cpu/tiers/x86_256.h"

enum { PACKED_TOKENS = 5, EXPANDED_TOKENS = 6, FEW_TOKENS = 10, Q8_BIASED = true };

ALWAYS_INLINE ints dot_pairs(ints sum, ints a, ints b)
{
    return (ints)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

/* Assembly, so that the sum stays in its register. */
ALWAYS_INLINE ints dot_quads(ints sum, ints weights, ints x)
{
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(weights), "x"(x));
    return sum;
}

#define dot_q8 dot_quads

#include "backends/cpu/kernels/sums_wide.h"

#define TIER_TABLE kernels_avx_vnni
#include "backends/cpu/kernels/table.h"
