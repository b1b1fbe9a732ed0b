/* Haswell, Zen 1 and later. */
#include "backends/cpu/tiers/x86_256.h"

enum { PACKED_TOKENS = 5, EXPANDED_TOKENS = 4, FEW_TOKENS = 14, Q8_BIASED = false };

ALWAYS_INLINE ints dot_pairs(ints sum, ints a, ints b)
{
    return sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

/* The inner loop's instructions are assembly because GCC otherwise regroups the additions, which takes more registers
 * than there are, and copies a sum each time it is seen as another type. */
ALWAYS_INLINE ints multiply_quads(ints weights, ints x)
{
    ints pairs;
    __asm__ volatile("vpmaddubsw %2, %1, %0" : "=x"(pairs) : "x"(weights), "x"(x));
    return pairs;
}

ALWAYS_INLINE ints add_shorts(ints sum, ints pairs)
{
    __asm__ volatile("vpaddw %1, %0, %0" : "+x"(sum) : "x"(pairs));
    return sum;
}

/* Two products and then their two additions, as in add_products. */
#define dot_two_pairs dot_two_pairs
ALWAYS_INLINE void dot_two_pairs(floats sums[2], const floats weights[2], ints x)
{
    ints products[2];
    UNROLLED (i, 2)
        __asm__ volatile("vpmaddwd %2, %1, %0" : "=x"(products[i]) : "x"(weights[i]), "x"(x));
    UNROLLED (i, 2)
        __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sums[i]) : "x"(products[i]));
}

/* Biased weights would saturate a pair's sum, so their signs move to the inputs. */
ALWAYS_INLINE ints dot_q8(ints sum, ints weights, ints x)
{
    const ints pairs =
        multiply_quads((ints)_mm256_abs_epi8((__m256i)weights), (ints)_mm256_sign_epi8((__m256i)x, (__m256i)weights));
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sum) : "x"(dot_pairs(all_ints(0), pairs, all_ints(0x00010001))));
    return sum;
}

ALWAYS_INLINE ints repeat_byte(ints bytes, size_t index)
{
    const ints places = ((ints){0, 4, 8, 12, 0, 4, 8, 12} + (int32_t)index) * 0x01010101;
    return (ints)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)places);
}

#include "backends/cpu/kernels/sums_narrow.h"

#define TIER_TABLE kernels_avx2
#include "backends/cpu/kernels/table.h"
