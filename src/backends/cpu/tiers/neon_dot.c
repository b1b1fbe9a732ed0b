/* Arm with the dot product extension: Cortex-A55, Cortex-A76, Neoverse, Apple M1 and later. */
#include "backends/cpu/tiers/arm_128.h"

ALWAYS_INLINE ints dot_quads(ints sum, ints weights, ints x)
{
    return vdotq_s32(sum, (int8x16_t)weights, (int8x16_t)x);
}

#include "backends/cpu/kernels/sums_wide.h"

#define TIER_TABLE kernels_neon_dot
#include "backends/cpu/kernels/table.h"
