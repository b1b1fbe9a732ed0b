/* Norms, and the rounding of a product's inputs to eight bits. */
#pragma once

#include <math.h>

/* The sum of the numbers less `mean`, or of their squares. */
ALWAYS_INLINE float sum_around(const float *in, size_t width, float mean, bool squared)
{
    floats sums[PANEL_VECTORS] = {0};
    size_t i = 0;
    for (; i + PANEL_ROWS <= width; i += PANEL_ROWS) {
        UNROLLED (v, PANEL_VECTORS) {
            const floats x = load_floats(in + i + v * LANES) - mean;
            sums[v] = squared ? float_multiply_add(x, x, sums[v]) : sums[v] + x;
        }
    }
    UNROLLED (v, PANEL_VECTORS - 1)
        sums[0] += sums[v + 1];
    float sum = lane_sum(sums[0]);
    for (; i < width; i++)
        sum += (in[i] - mean) * (squared ? in[i] - mean : 1);
    return sum;
}

static void normalize(const norm *n, const float *in, size_t width, float *out)
{
    const float *weight = n->weight, *bias = n->bias;
    const float mean = n->kind == NORM_LAYER ? sum_around(in, width, 0, false) / (float)width : 0;
    const float scale = 1 / sqrtf(sum_around(in, width, mean, true) / (float)width + n->epsilon);
    size_t i = 0;
    for (; i + LANES <= width; i += LANES) {
        const floats scaled = (load_floats(in + i) - mean) * scale * load_floats(weight + i);
        store_floats(out + i, bias ? scaled + load_floats(bias + i) : scaled);
    }
    for (; i < width; i++)
        out[i] = (in[i] - mean) * scale * weight[i] + (bias ? bias[i] : 0);
}

/* A NaN counts as infinite. Otherwise it would be lost here, and damaged weights would give nonsense, not an error. */
ALWAYS_INLINE floats keep_largest(floats largest, floats x)
{
    return float_max(largest, float_min(x, all_floats(INFINITY)));
}

/* The first `narrowed` numbers of every PANEL_ROWS count for more, so that they round to within PAIRED_LIMIT. */
ALWAYS_INLINE float largest_size(const float *in, size_t count, size_t narrowed)
{
    floats largest[PANEL_VECTORS] = {0};
    for (size_t i = 0; i < count; i += PANEL_ROWS) {
        UNROLLED (v, PANEL_VECTORS)
            largest[v] = keep_largest(largest[v], (floats)(load_ints(in + i + v * LANES) & INT32_MAX));
    }
    UNROLLED (v, DIVIDE_UP(narrowed, LANES)) {
        floats factors;
        UNROLLED (lane, LANES)
            factors[lane] = v * LANES + lane < narrowed ? 127.0F / PAIRED_LIMIT : 1;
        largest[v] *= factors;
    }
    UNROLLED (v, PANEL_VECTORS - 1)
        largest[0] = float_max(largest[0], largest[v + 1]);
    return largest_lane(largest[0]);
}

ALWAYS_INLINE ints round_scaled(floats x, float factor)
{
    const floats shifted = float_multiply_add(x, all_floats(factor), all_floats(ROUNDING_MAGIC));
    return (ints)((words)shifted - float_to_bits(ROUNDING_MAGIC));
}

/* Rounds to ±127, never -128, and returns the scale. */
ALWAYS_INLINE float round_to_bytes(const float *in, size_t count, size_t narrowed, int8_t *out)
{
    const float limit = largest_size(in, count, narrowed), inverse = limit > 1e-30F ? 127 / limit : 0;
    for (size_t i = 0; i < count; i += PANEL_ROWS) {
        ints rounded[PANEL_VECTORS];
        UNROLLED (v, PANEL_VECTORS)
            rounded[v] = round_scaled(load_floats(in + i + v * LANES), inverse);
        store_int8(out + i, rounded);
    }
    return limit * (1.0F / 127);
}

/* For every 16 bytes, the sums of the first two and of the last two bytes of their four quads. */
typedef struct {
    int16_t front, back, unused[2];
} half_sum;

ALWAYS_INLINE void sum_sixteens(const int8_t *bytes, size_t count, int32_t front[16], int32_t back[16])
{
    typedef uint64_t longs __attribute__((vector_size(VECTOR_BYTES)));
    half_sum eights[CHUNK_COLUMNS / 8];
    for (size_t i = 0; i < count; i += VECTOR_BYTES) {
        const shorts x = (shorts)load_ints(bytes + i);
        const shorts pairs = ((shorts)((unsigned_shorts)x << 8) >> 8) + (x >> 8);
        const shorts folded = pairs + (shorts)((longs)pairs >> 32);
        memcpy(&eights[i / 8], &folded, sizeof folded);
    }
    for (size_t i = 0; i < count / 16; i++) {
        front[i] = eights[2 * i].front + eights[2 * i + 1].front;
        back[i] = eights[2 * i].back + eights[2 * i + 1].back;
    }
}

ALWAYS_INLINE void prepare_scale_32(const float *in, size_t columns, inputs_scale_32 *out)
{
    for (size_t g = 0; g < columns / 32; g++)
        out->scale[g] = round_to_bytes(in + 32 * g, 32, 0, out->q + 32 * g);
    memset(out->q + columns, 0, CHUNK_COLUMNS - columns);
    int32_t fronts[16], backs[16];
    sum_sixteens(out->q, CHUNK_COLUMNS, fronts, backs);
    for (size_t g = 0; g < columns / 32; g++) {
        const int32_t front = fronts[2 * g] + fronts[2 * g + 1], back = backs[2 * g] + backs[2 * g + 1];
        out->scaled_sum[g] = out->scale[g] * (float)(front + back);
        out->start[BIAS_8][g] = sum_from_parts(-8 * front, -8 * back);
        out->start[BIAS_16][g] = sum_from_parts(-16 * front, -16 * back);
        out->start[BIAS_128][g] = -128 * (front + back);
    }
}

/* Sums that are multiplied by minimums go in the order 0 2 1 3, 4 6 5 7 and so on. */
ALWAYS_INLINE size_t place_of_sum(size_t group)
{
    return group / 4 * 4 + group % 2 * 2 + group / 2 % 2;
}

ALWAYS_INLINE void prepare_scale_256(input_kind kind, const float *in, inputs_scale_256 *out)
{
    out->scale = round_to_bytes(in, CHUNK_COLUMNS, 4 * PAIRED_QUADS, out->q);
    int32_t fronts[16], backs[16];
    sum_sixteens(out->q, CHUNK_COLUMNS, fronts, backs);
    if (kind == INPUT_OTHER_SUMS) {
        UNROLLED (g, 16)
            out->sixteens_sum[place_of_sum(g)] = (int16_t)(fronts[g] + backs[g]);
        UNROLLED (g, 8)
            out->byte_start[g] = -128 * (fronts[2 * g] + fronts[2 * g + 1] + backs[2 * g] + backs[2 * g + 1]);
        return;
    }
#if PAIRED_QUADS
    prepare_paired_starts(out);
#endif
    for (size_t g = 0; g < 16; g++)
        out->start[g] = sum_from_parts(-32 * fronts[g], -32 * backs[g]);
    UNROLLED (g, 8)
        out->sum[place_of_sum(g)] = (int16_t)(fronts[2 * g] + fronts[2 * g + 1] + backs[2 * g] + backs[2 * g + 1]);
}

#ifdef PAIRS_BEAT_FLOATS
#include "backends/cpu/kernels/shorts.h"
#endif

static void prepare_inputs(input_kind kind, const float *in, size_t width, char *out, size_t chunk_stride)
{
    for (size_t column = 0; column < width; column += CHUNK_COLUMNS, out += chunk_stride) {
        /* Reading the bytes back for their sums waits for their cache lines, so fetch those of the next token. */
        prefetch_for_writing(out + input_bytes(kind), input_bytes(kind));
        const size_t columns = MIN_OF(width - column, CHUNK_COLUMNS);
        if (kind == INPUT_FLOAT)
            memcpy(out, in + column, columns * sizeof(float));
#ifdef PAIRS_BEAT_FLOATS
        else if (kind == INPUT_SHORTS)
            prepare_shorts(in + column, columns, (inputs_shorts *)out);
#endif
        else if (kind == INPUT_SCALE_32)
            prepare_scale_32(in + column, columns, (inputs_scale_32 *)out);
        else
            prepare_scale_256(kind, in + column, (inputs_scale_256 *)out);
    }
}
