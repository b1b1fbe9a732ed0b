/* Haswell, Zen 1 and later. */
#include "backends/cpu/tiers/x86_256.h"

enum { TILE_TOKENS = 4, FEW_TOKENS = 8, Q8_BIASED = false };

ALWAYS_INLINE ints dot_pairs(ints sum, ints a, ints b)
{
    return sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

ALWAYS_INLINE ints dot_quads(ints sum, ints weights, ints x)
{
    return (ints)((unsigned_shorts)sum + (unsigned_shorts)_mm256_maddubs_epi16((__m256i)weights, (__m256i)x));
}

/* Biased weights would saturate a pair's sum, so their signs move to the inputs. */
ALWAYS_INLINE ints dot_q8(ints sum, ints weights, ints x)
{
    const __m256i pairs =
        _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)weights), _mm256_sign_epi8((__m256i)x, (__m256i)weights));
    return dot_pairs(sum, (ints)pairs, all_ints(0x00010001));
}

ALWAYS_INLINE ints repeat_byte(ints bytes, size_t index)
{
    const ints places = ((ints){0, 4, 8, 12, 0, 4, 8, 12} + (int32_t)index) * 0x01010101;
    return (ints)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)places);
}

#include "backends/cpu/kernels/sums_narrow.h"

#define TIER_TABLE kernels_avx2
#include "backends/cpu/kernels/table.h"
