/* What the two tiers with 256-bit vectors share. */
#pragma once

#include <immintrin.h>

#include "backends/cpu/tiers/x86_gather.h"

#define LANES 8
#include "backends/cpu/kernels/vector.h"

#define IN_REGISTER(vector) __asm__ volatile("" : "+x"(vector))

enum { REGISTERS = 16, FLOAT_TILE_TOKENS = 6 };

#define STREAM_FLOATS _mm256_stream_ps
#define END_STREAMING _mm_sfence

ALWAYS_INLINE floats float_multiply_add(floats a, floats b, floats sum)
{
    return _mm256_fmadd_ps(a, b, sum);
}

ALWAYS_INLINE floats float_max(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

ALWAYS_INLINE floats float_min(floats a, floats b)
{
    return _mm256_min_ps(a, b);
}

ALWAYS_INLINE float largest_lane(floats x)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

ALWAYS_INLINE float lane_sum(floats x)
{
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

ALWAYS_INLINE floats load_fp16(const uint16_t *halves)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)halves));
}

ALWAYS_INLINE void store_fp16(uint16_t *halves, floats x)
{
    _mm_storeu_si128((__m128i *)halves, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE floats load_bf16(const uint16_t *halves)
{
    /* A broadcast is only a load, and then one shuffle puts each half on top of its lane. */
    const __m256i spread = _mm256_setr_epi32(0x0100ffff, 0x0302ffff, 0x0504ffff, 0x0706ffff, 0x0908ffff, 0x0b0affff,
                                             0x0d0cffff, 0x0f0effff);
    return (floats)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)halves)), spread);
}

ALWAYS_INLINE words load_bytes(const uint8_t *bytes)
{
    return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes));
}

ALWAYS_INLINE ints load_byte_table(const int8_t table[16])
{
    return (ints)_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
}

ALWAYS_INLINE ints look_up_bytes(ints table, ints indices)
{
    return (ints)_mm256_shuffle_epi8((__m256i)table, (__m256i)indices);
}

ALWAYS_INLINE ints gather_words(const uint32_t *table, const ints *indices)
{
    return (ints)gather_eight(table, indices);
}

ALWAYS_INLINE void store_int8(int8_t *out, const ints x[PANEL_VECTORS])
{
    const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                             _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]));
    _mm256_storeu_si256((__m256i *)out, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

#define PAIRS_BEAT_FLOATS

ALWAYS_INLINE void store_int16(int16_t *out, const ints x[PANEL_VECTORS])
{
    UNROLLED (i, PANEL_VECTORS / 2)
        _mm256_storeu_si256(
            (__m256i *)out + i,
            _mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)x[2 * i], (__m256i)x[2 * i + 1]), 0xd8));
}
