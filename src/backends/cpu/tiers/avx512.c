/* AVX-512 with VNNI: Zen 4, Cascade Lake, Ice Lake and later. */
#include <immintrin.h>

#include "backends/cpu/tiers/x86_gather.h"

#define LANES 16
#include "backends/cpu/kernels/vector.h"

#define IN_REGISTER(vector) __asm__ volatile("" : "+v"(vector))

/* 12 integer sums and 12 float totals. */
enum { PACKED_TOKENS = 6, EXPANDED_TOKENS = 6, FLOAT_TILE_TOKENS = 8, FEW_TOKENS = 24 };
enum { REGISTERS = 32, Q8_BIASED = true };

#define STREAM_FLOATS _mm512_stream_ps
#define END_STREAMING _mm_sfence

ALWAYS_INLINE floats float_multiply_add(floats a, floats b, floats sum)
{
    return _mm512_fmadd_ps(a, b, sum);
}

ALWAYS_INLINE floats float_max(floats a, floats b)
{
    return _mm512_max_ps(a, b);
}

ALWAYS_INLINE floats float_min(floats a, floats b)
{
    return _mm512_min_ps(a, b);
}

ALWAYS_INLINE float largest_lane(floats x)
{
    return _mm512_reduce_max_ps(x);
}

ALWAYS_INLINE float lane_sum(floats x)
{
    return _mm512_reduce_add_ps(x);
}

ALWAYS_INLINE floats load_fp16(const uint16_t *halves)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)halves));
}

ALWAYS_INLINE void store_fp16(uint16_t *halves, floats x)
{
    _mm256_storeu_si256((__m256i *)halves, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE floats load_bf16(const uint16_t *halves)
{
    return (floats)((words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)halves)) << 16);
}

ALWAYS_INLINE words load_bytes(const uint8_t *bytes)
{
    return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)bytes));
}

ALWAYS_INLINE ints load_byte_table(const int8_t table[16])
{
    return (ints)_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
}

ALWAYS_INLINE ints look_up_bytes(ints table, ints indices)
{
    return (ints)_mm512_shuffle_epi8((__m512i)table, (__m512i)indices);
}

/* The time grows with the table, and beyond this plain loads are as fast. */
#define LOOK_UP_SHORTS_LIMIT 512

ALWAYS_INLINE ints look_up_shorts(const uint16_t *table, size_t count, ints indices)
{
    __m512i found[LOOK_UP_SHORTS_LIMIT / 64];
    UNROLLED (i, count / 64)
        found[i] = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 64 * i), (__m512i)indices,
                                             _mm512_loadu_si512(table + 64 * i + 32));
    UNROLLED (level, (size_t)__builtin_ctzl(count / 64)) {
        const __mmask32 is_later = _mm512_test_epi16_mask((__m512i)indices, _mm512_set1_epi16((short)(64 << level)));
        UNROLLED (i, count / 128 >> level)
            found[i] = _mm512_mask_blend_epi16(is_later, found[2 * i], found[2 * i + 1]);
    }
    return (ints)found[0];
}

ALWAYS_INLINE ints gather_words(const uint32_t *table, const ints *indices)
{
    const __m256i front = gather_eight(table, indices);
    return (ints)_mm512_inserti64x4(_mm512_castsi256_si512(front), gather_eight(table, (const __m256i *)indices + 1),
                                    1);
}

ALWAYS_INLINE void store_int8(int8_t *out, const ints x[PANEL_VECTORS])
{
    UNROLLED (v, PANEL_VECTORS)
        _mm_storeu_si128((__m128i *)(out + v * LANES), _mm512_cvtsepi32_epi8((__m512i)x[v]));
}

#define PAIRS_BEAT_FLOATS

ALWAYS_INLINE void store_int16(int16_t *out, const ints x[PANEL_VECTORS])
{
    UNROLLED (v, PANEL_VECTORS)
        _mm256_storeu_si256((__m256i *)out + v, _mm512_cvtsepi32_epi16((__m512i)x[v]));
}

ALWAYS_INLINE ints dot_pairs(ints sum, ints a, ints b)
{
    return (ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

/* Assembly, so that the sums stay in their registers. */
ALWAYS_INLINE void dot_two_pairs(floats sums[2], const floats weights[2], ints x)
{
    UNROLLED (i, 2)
        __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sums[i]) : "v"(weights[i]), "v"(x));
}
#define dot_two_pairs dot_two_pairs

/* Assembly, so that the sum stays in its register and a broadcast is loaded once for both vectors. */
ALWAYS_INLINE ints dot_quads(ints sum, ints weights, ints x)
{
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(weights), "v"(x));
    return sum;
}

#define dot_q8 dot_quads

/* AMD's cores add on two pipes beside the two that multiply. Intel's have two for both, and would lose. */
#define PAIRED_QUADS 4
#define PAIRING_PAYS __builtin_cpu_is("amd")

ALWAYS_INLINE ints dot_paired_quads(ints sum, ints a, ints added_to_a, ints b, ints added_to_b)
{
    ints front, back;
    __asm__ volatile("vpaddb %3, %4, %1; vpaddb %5, %6, %2; vpdpbusd %2, %1, %0"
                     : "+v"(sum), "=&v"(front), "=&v"(back)
                     : "v"(a), "v"(added_to_a), "v"(b), "v"(added_to_b));
    return sum;
}

#include "backends/cpu/kernels/sums_wide.h"

#define TIER_TABLE kernels_avx512
#include "backends/cpu/kernels/table.h"
