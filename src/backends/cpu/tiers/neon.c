/* Any 64-bit Arm processor, such as the Raspberry Pi 4's. */
#include "backends/cpu/tiers/arm_128.h"

ALWAYS_INLINE ints dot_quads(ints sum, ints weights, ints x)
{
    const int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)weights), vget_low_s8((int8x16_t)x));
    return vpadalq_s16(sum, vpaddq_s16(low, vmull_high_s8((int8x16_t)weights, (int8x16_t)x)));
}

#include "backends/cpu/kernels/sums_wide.h"

#define TIER_TABLE kernels_neon
#include "backends/cpu/kernels/table.h"
