/* The parts of attention other than its two products and its softmax. */
#pragma once

#include <math.h>

ALWAYS_INLINE void turn_pairs(const float *restrict angles, size_t pairs, float *first, float *second, size_t stride)
{
    for (size_t i = 0; i < pairs; i++) {
        const float a = first[i * stride], b = second[i * stride], cosine = angles[i], sine = angles[pairs + i];
        first[i * stride] = a * cosine - b * sine;
        second[i * stride] = a * sine + b * cosine;
    }
}

static void rotate(const rope *r, const float *angles, float *head)
{
    const size_t pairs = r->dimensions / 2;
    if (r->style == ROPE_ADJACENT)
        turn_pairs(angles, pairs, head, head + 1, 2);
    else
        turn_pairs(angles, pairs, head, head + pairs, 1);
}

static void to_fp16(const float *in, size_t count, uint16_t *out)
{
    const floats largest = all_floats(65504);
    for (size_t i = 0; i < count; i += LANES)
        store_fp16(out + i, float_min(largest, float_max(-largest, load_floats(in + i))));
}

static void to_unit_rms(float *numbers, size_t count, float epsilon)
{
    const float scale = 1 / sqrtf(sum_around(numbers, count, 0, true) / (float)count + epsilon);
    for (size_t i = 0; i < count; i++)
        numbers[i] *= scale;
}

ALWAYS_INLINE void interleave_halves(const uint16_t *restrict in, uint16_t *restrict out)
{
    for (size_t i = 0; i < KV_BLOCK / 2; i++) {
        out[2 * i] = in[i];
        out[2 * i + 1] = in[KV_BLOCK / 2 + i];
    }
}

/* Each pass rotates the ten bits of a number's place by one, so five swap its row and column. */
static void transpose_kv(const uint16_t *in, uint16_t *out)
{
    _Alignas(VECTOR_BYTES) uint16_t odd[KV_BLOCK], even[KV_BLOCK];
    interleave_halves(in, odd);
    interleave_halves(odd, even);
    interleave_halves(even, odd);
    interleave_halves(odd, even);
    interleave_halves(even, out);
}

static void apply_gates(float *numbers, const float *gates, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        store_floats(numbers + i, times_sigmoid(load_floats(numbers + i), load_floats(gates + i)));
}

/* 2^exponent for a whole exponent that is not positive. */
ALWAYS_INLINE float shrinking_factor(float exponent)
{
    return exponent > -64 ? float_from_bits((uint32_t)(127 + (int)exponent) << 23) : 0;
}

static void merge(softmax_state *state, float *values, softmax_state later, const float *later_values, size_t count)
{
    const float exponent = MAX_OF(state->exponent, later.exponent);
    const float earlier_factor = shrinking_factor(state->exponent - exponent);
    const float later_factor = shrinking_factor(later.exponent - exponent);
    *state = (softmax_state){exponent, state->total * earlier_factor + later.total * later_factor};
    for (size_t i = 0; i < count; i += LANES)
        store_floats(values + i,
                     load_floats(values + i) * earlier_factor + load_floats(later_values + i) * later_factor);
}
