/* Instantiates every kernel over the tier's vector operations, and defines its table, named TIER_TABLE. */
#pragma once

// clang-format off
#include "backends/cpu/kernels/forms.h"
#include "backends/cpu/kernels/unpack.h"
#include "backends/cpu/kernels/unpack_grids.h"
#include "backends/cpu/kernels/product_quantized.h"
#include "backends/cpu/kernels/product_folded.h"
#if PAIRED_QUADS
#include "backends/cpu/kernels/product_paired.h"
#define IF_PAIRED(type, call) if ((type) == TYPE_Q4_K && PAIRING_PAYS) { call; return; }
#else
#define IF_PAIRED(type, call)
#endif
#include "backends/cpu/kernels/product_float.h"
#include "backends/cpu/kernels/inputs.h"
#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/softmax.h"
#include "backends/cpu/kernels/kv_bytes.h"
#ifdef PAIRS_BEAT_FLOATS
#include "backends/cpu/kernels/kv_shorts.h"
#include "backends/cpu/kernels/product_halves.h"
#endif
#include "backends/cpu/kernels/recurrence.h"
#include "backends/cpu/kernels/peaks.h"

/* The kernels for counts above the tier's tile are empty and never called. */
#define EACH_TOKEN_COUNT(X, type, name) \
    X(type, name, 1) X(type, name, 2) X(type, name, 3) X(type, name, 4) \
    X(type, name, 5) X(type, name, 6) X(type, name, 7) X(type, name, 8)

#define FLOAT_KERNEL(type, name, tokens)                                                   \
    static void multiply_##name##_##tokens(const tile *job)                                \
    {                                                                                      \
        if ((tokens) <= FLOAT_TILE_TOKENS)                                                 \
            multiply_columns(type, false, MIN_OF(tokens, FLOAT_TILE_TOKENS), job);         \
    }
#define KV_KERNEL(holds_values, name, tokens)                                              \
    static void multiply_##name##_##tokens(const tile *job)                                \
    {                                                                                      \
        if ((tokens) <= FLOAT_TILE_TOKENS)                                                 \
            multiply_kv(holds_values, MIN_OF(tokens, FLOAT_TILE_TOKENS), job);             \
    }
#define PACKED_KERNEL(type, name, tokens)                                                  \
    static void multiply_##name##_##tokens(const tile *job)                                \
    {                                                                                      \
        if ((tokens) <= PACKED_TOKENS)                                                     \
            multiply_quantized(type, false, MIN_OF(tokens, PACKED_TOKENS), job);           \
    }
#define QUANTIZED_KERNELS(type, name)                                                      \
    EACH_TOKEN_COUNT(PACKED_KERNEL, type, name)                                            \
    static void multiply_##name##_expanded(const tile *job)                                \
    {                                                                                      \
        IF_PAIRED(type, multiply_paired(job))                                              \
        if (FOLDS_SCALES(type))                                                            \
            multiply_folded(type, EXPANDED_TOKENS, job);                                   \
        else                                                                               \
            multiply_quantized(type, true, EXPANDED_TOKENS, job);                          \
    }                                                                                      \
    static void unpack_##name(const tile *job) { unpack_scales(type, job); }               \
    static void expand_##name(const tile *job)                                             \
    {                                                                                      \
        IF_PAIRED(type, expand_paired(job))                                                \
        if (FOLDS_SCALES(type))                                                            \
            expand_folded(type, job);                                                      \
        else                                                                               \
            expand_weights(type, job);                                                     \
    }
#define GRID_KERNEL(type, name, tokens)                                                    \
    static void multiply_##name##_##tokens(const tile *job)                                \
    {                                                                                      \
        if ((tokens) <= EXPANDED_TOKENS)                                                   \
            multiply_quantized(type, true, MIN_OF(tokens, EXPANDED_TOKENS), job);          \
    }
#define GRID_UNPACKER(type, name) static void unpack_##name(const tile *job) { unpack_grid(type, job); }

#define HALVES_KERNEL(type, name, tokens)                                                  \
    static void multiply_##name##_##tokens(const tile *job)                                \
    {                                                                                      \
        if ((tokens) <= FLOAT_TILE_TOKENS)                                                 \
            multiply_halves(type, false, MIN_OF(tokens, FLOAT_TILE_TOKENS), job);          \
    }
#define HALVES_KERNELS(type, name)                                                         \
    EACH_TOKEN_COUNT(HALVES_KERNEL, type, rounded_##name)                                  \
    static void expand_##name(const tile *job) { expand_halves(type, job); }               \
    static void multiply_##name##_expanded(const tile *job) { multiply_halves(type, true, FLOAT_TILE_TOKENS, job); }

EACH_TOKEN_COUNT(FLOAT_KERNEL, TYPE_F32, f32)
EACH_TOKEN_COUNT(FLOAT_KERNEL, TYPE_F16, f16)
EACH_TOKEN_COUNT(KV_KERNEL, false, keys)
EACH_TOKEN_COUNT(KV_KERNEL, true, values)
EACH_QUANTIZED_TYPE(QUANTIZED_KERNELS)
EACH_GRID_TYPE(GRID_UNPACKER)
/* Once they are unpacked, those types differ only in whether six bits hold their weights. */
EACH_TOKEN_COUNT(GRID_KERNEL, TYPE_IQ2_S, wide_grid)
EACH_TOKEN_COUNT(GRID_KERNEL, TYPE_IQ3_S, grid)

#define KERNEL_NAME(type, name, tokens) multiply_##name##_##tokens,
#define FLOAT_ROW(type, name) [type] = {FLOAT_TILE_TOKENS, {EACH_TOKEN_COUNT(KERNEL_NAME, type, name)}, NULL, NULL, NULL, 0, SIZE_MAX},
#define QUANTIZED_ROW(type, name)                                                          \
    [type] = {PACKED_TOKENS, {EACH_TOKEN_COUNT(KERNEL_NAME, type, name)},                    \
              unpack_##name, expand_##name, multiply_##name##_expanded, EXPANDED_TOKENS, FEW_TOKENS_OF(type)},
#define GRID_KERNEL_NAME(type, name, tokens) IS_IQ2(type) ? multiply_wide_grid_##tokens : multiply_grid_##tokens,
#define GRID_ROW(type, name)                                                               \
    [type] = {EXPANDED_TOKENS, {EACH_TOKEN_COUNT(GRID_KERNEL_NAME, type, name)}, unpack_##name, NULL, NULL, 0, SIZE_MAX},

#ifdef PAIRS_BEAT_FLOATS
EACH_TOKEN_COUNT(PAIRS_KERNEL, , pairs)
static const shorts_kernels kernels_on_shorts = {
    {EACH_TOKEN_COUNT(KERNEL_NAME, , pairs)}, to_kv_shorts, softmax_on_shorts, scale_sums};
HALVES_KERNELS(TYPE_F16, f16)
HALVES_KERNELS(TYPE_BF16, bf16)
#define HALVES_ROW(type, name)                                                             \
    [type] = {FLOAT_TILE_TOKENS, {EACH_TOKEN_COUNT(KERNEL_NAME, type, rounded_##name)},    \
              NULL, expand_##name, multiply_##name##_expanded, FLOAT_TILE_TOKENS, (size_t)2 * FLOAT_TILE_TOKENS},
#else
EACH_TOKEN_COUNT(FLOAT_KERNEL, TYPE_BF16, bf16)
#define HALVES_ROW FLOAT_ROW
#endif

const cpu_kernels TIER_TABLE = {
#ifdef PAIRS_BEAT_FLOATS
    .on_shorts = &kernels_on_shorts,
#endif
    .products = {FLOAT_ROW(TYPE_F32, f32) HALVES_ROW(TYPE_F16, f16) HALVES_ROW(TYPE_BF16, bf16)
                 EACH_QUANTIZED_TYPE(QUANTIZED_ROW) EACH_GRID_TYPE(GRID_ROW) QUANTIZED_ROW(TYPE_MXFP4_PAIRED, mxfp4)},
    .prepare_inputs = prepare_inputs,
    .finish = finish,
    .prefetch_for_writing = prefetch_for_writing,
    .elementwise = elementwise,
    .normalize = normalize,
    .rotate = rotate,
    .to_fp16 = to_fp16,
    .to_kv_bytes = to_kv_bytes,
    .to_unit_rms = to_unit_rms,
    .multiply_fp16 = {EACH_TOKEN_COUNT(KERNEL_NAME, , f16)},
    .multiply_keys = {EACH_TOKEN_COUNT(KERNEL_NAME, false, keys)},
    .multiply_values = {EACH_TOKEN_COUNT(KERNEL_NAME, true, values)},
    .expand_kv = expand_kv,
    .transpose_kv = transpose_kv,
    .apply_gates = apply_gates,
    .softmax = softmax,
    .merge = merge,
    .delta_rule = delta_rule,
    .stream_memory = stream_memory,
    .multiply_integers = multiply_integers,
    .multiply_floats = multiply_floats,
};
// clang-format on
