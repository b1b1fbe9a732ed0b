/* The table of kernels that each instruction set fills. The bodies are written once, in kernels/, and each file in
 * tiers/ compiles them over its own vector operations.
 *
 * Every kernel adds up each result in an order that does not depend on the other tokens in the call. So a token's
 * logits are the same, bit for bit, whatever the batch, the thread count or the cached prefix. */
#pragma once

#include "backends/cpu/kv.h"
#include "backends/cpu/layout.h"
#include "program/program.h"

/* The form in which a weight type takes its inputs: one of these structs for each token and chunk. */
typedef enum {
    INPUT_FLOAT,
    INPUT_SHORTS, /* for 16-bit floats, on the tiers that have `on_shorts` */
    INPUT_SCALE_32,
    INPUT_SCALE_256,
    INPUT_OTHER_SUMS,
    INPUT_KIND_COUNT,
} input_kind;

typedef struct {
    _Alignas(CACHE_LINE_BYTES) int16_t q[CHUNK_COLUMNS];
    float scale;
} inputs_shorts;

/* Weights are multiplied as unsigned numbers. A group's sum starts from minus their bias times the sum of its inputs,
 * in the tier's own form of a sum. */
enum { BIAS_8, BIAS_16, BIAS_128, BIAS_COUNT };

typedef struct {
    int8_t q[CHUNK_COLUMNS];
    float scale[8], scaled_sum[8];
    int32_t start[BIAS_COUNT][8];
} inputs_scale_32;

/* The K types share one scale between 256 inputs, as their weights do, which keeps scaling out of the inner loop. */
typedef struct {
    int8_t q[CHUNK_COLUMNS];
    int16_t sum[8];
    float scale;
    int32_t paired_start[8]; /* see product_paired.h */
    union {
        int32_t start[16];            /* for a bias of 32 */
        struct {                      /* with INPUT_OTHER_SUMS, so that the other types' inputs stay small */
            int16_t sixteens_sum[16]; /* for the minimums of Q2_K */
            int32_t byte_start[8];    /* for IQ4_XS */
        };
    };
} inputs_scale_256;

/* A cache line more than a chunk: at a power-of-two stride, a tile's inputs collide in the cache and cost a sixth. */
enum { FLOAT_INPUT_STRIDE = CHUNK_COLUMNS + 16 };

ALWAYS_INLINE input_kind input_kind_of(weight_type type)
{
    if (block_layout_of(type).words <= 1)
        return INPUT_FLOAT;
    if (block_layout_of(type).words <= 8)
        return INPUT_SCALE_32;
    return type == TYPE_Q2_K || type == TYPE_IQ4_XS ? INPUT_OTHER_SUMS : INPUT_SCALE_256;
}

ALWAYS_INLINE size_t input_bytes(input_kind kind)
{
    return kind == INPUT_FLOAT      ? FLOAT_INPUT_STRIDE * sizeof(float)
           : kind == INPUT_SHORTS   ? sizeof(inputs_shorts)
           : kind == INPUT_SCALE_32 ? sizeof(inputs_scale_32)
                                    : sizeof(inputs_scale_256);
}

enum { MAX_TILE_TOKENS = 8, STREAMS = 2, UNPACKED_BYTES = 16 << 10 };

/* One chunk of one panel, times a few tokens. */
typedef struct {
    const char *weights;
    size_t columns;
    const char *largest; /* the chunk's column of the panel's header */
    void *unpacked;      /* UNPACKED_BYTES for the kernels' own use */
    const char *inputs;
    float *sums; /* PANEL_ROWS for each token, which the kernel adds to */
    /* Memory is fastest when requests come evenly and from several streams. So as it goes, the kernel fetches
     * from each of these in turn, at the pace of `prefetch_bytes` for a whole chunk. */
    const char *prefetch[STREAMS];
    size_t prefetch_bytes;
    /* Float kernels also serve attention, and so are more general. Strides count floats. */
    size_t input_stride, sum_stride;
    bool overwrite;
    size_t first_column; /* of the first block of 8-bit values */
} tile;

ALWAYS_INLINE void advance_prefetch(tile *job, size_t bytes)
{
    UNROLLED (i, STREAMS)
        job->prefetch[i] += bytes;
}

typedef void tile_kernel(const tile *job);

typedef struct {
    size_t tile_tokens;
    tile_kernel *packed[MAX_TILE_TOKENS]; /* by token count less one; these unpack weights in registers */

    /* For products of integers. `unpack` readies a chunk's scales. With more than `few_tokens` it pays to `expand` the
     * weights as well, once, for `expanded` to use on each whole tile. The types with a grid are
     * expanded by `unpack`, for any number of tokens. */
    tile_kernel *unpack, *expand, *expanded;
    size_t expanded_tokens, few_tokens;
} product_kernels;

/* What happens to a panel's sums on their way out. */
typedef struct {
    const float *sums[2], *bias[2]; /* the second only for a gated activation */
    activation activation;
    float limit;
    size_t columns; /* fewer than PANEL_ROWS in a matrix's last panel */
    size_t tokens;
    float *out;
    size_t out_stride;
    const uint32_t *out_rows; /* where each token goes; NULL for in order */
    const float *weights;     /* what each token is multiplied by; NULL for 1 */
    bool accumulate;
} epilogue;

ALWAYS_INLINE float *epilogue_row(const epilogue *job, size_t token)
{
    return job->out + (job->out_rows ? job->out_rows[token] : token) * job->out_stride;
}

/* Rows lie too far apart for the processor to foresee. `finish` fetches this far ahead; its caller, the first rows. */
enum { EPILOGUE_LEAD_TOKENS = 24 };

/* Attention takes keys in spans that start at multiples of this, so that its sums do not depend on the batch. */
enum { SPAN_KEYS = 256, SCORE_STRIDE = SPAN_KEYS + 16 };

/* Softmax so far: the weights are 2^(score - exponent). A whole exponent makes rescaling exact. */
typedef struct {
    float exponent, total;
} softmax_state;
#define NO_SCORE (-1e30F) /* finite, so that differences stay numbers */

typedef struct {
    size_t first, end;
} key_range;

/* A tile's scores in one span. A softmax turns those that each query sees into weights, and all others into 0. */
typedef struct {
    float scores[MAX_TILE_TOKENS][SCORE_STRIDE];
    int16_t weights[MAX_TILE_TOKENS][SCORE_STRIDE]; /* only in 16-bit integers; otherwise they replace the scores */
    size_t queries, keys;                           /* the second is a multiple of PANEL_ROWS */
    key_range seen[MAX_TILE_TOKENS];
    float cap; /* 0 for none */
    softmax_state states[MAX_TILE_TOKENS];

    /* In 16-bit integers, the scores are integer sums, and the weights include their values' scales. */
    const float *query_scales, *key_scales, *value_scales;
    float weight_scales[MAX_TILE_TOKENS];
} score_tile;

/* Attention in 16-bit integers. Counts are multiples of PANEL_ROWS. */
typedef struct {
    /* As the products of TYPE_F32, with a pair of integers for each weight and input, and integer sums. */
    tile_kernel *multiply_pairs[MAX_TILE_TOKENS];
    /* Rounds one head of a key, query or value, and returns its scale in bf16. */
    uint16_t (*round_head)(const float *in, size_t count, bool holds_values, int16_t *out);
    void (*softmax)(score_tile *t);
    /* Turns integer sums into floats, times `scale`. */
    void (*scale_sums)(float *sums, size_t count, float scale);
} shorts_kernels;

enum { DELTA_CHUNK_TOKENS = 16, DELTA_BUFFER_FLOATS = DELTA_CHUNK_TOKENS * 3 * DELTA_LARGEST_SIZE };

typedef struct {
    product_kernels products[TYPE_ID_LIMIT];

    /* Converts one token's `width` inputs; its chunks lie `chunk_stride` bytes apart. */
    void (*prepare_inputs)(input_kind kind, const float *in, size_t width, char *out, size_t chunk_stride);
    void (*finish)(const epilogue *job);
    void (*prefetch_for_writing)(void *start, size_t bytes); /* with the instruction for that, if the tier has it */
    void (*elementwise)(const elementwise_op *e, const float *x, size_t x_width, const float *y, size_t width,
                        float *out);
    void (*normalize)(const norm *n, const float *in, size_t width, float *out);

    void (*rotate)(const rope *r, const float *angles, float *head);
    /* Saturates. `count` is a multiple of PANEL_ROWS. */
    void (*to_fp16)(const float *in, size_t count, uint16_t *out);
    /* Rounds PANEL_ROWS numbers, and returns their scale in fp16. Saturates where to_fp16 does. */
    uint16_t (*to_kv_bytes)(const float *in, int8_t *out);
    void (*to_unit_rms)(float *numbers, size_t count, float epsilon);
    /* As the products of TYPE_F32, on keys or values in fp16. */
    tile_kernel *multiply_fp16[MAX_TILE_TOKENS];
    /* The same on blocks of 8 bits, with the sums that they would give after expand_kv. */
    tile_kernel *multiply_keys[MAX_TILE_TOKENS], *multiply_values[MAX_TILE_TOKENS];
    /* Both write KV_BLOCK numbers in fp16. */
    void (*expand_kv)(const kv_block_q8 *in, bool holds_values, uint16_t *out);
    void (*transpose_kv)(const uint16_t *in, uint16_t *out);
    const shorts_kernels *on_shorts; /* NULL where floats are as fast */
    /* Multiplies numbers by the sigmoids of their gates. `count` is a multiple of PANEL_ROWS. */
    void (*apply_gates)(float *numbers, const float *gates, size_t count);
    void (*softmax)(score_tile *t);
    /* Folds a later span's weighted values into the earlier ones. `count` is a multiple of PANEL_ROWS. */
    void (*merge)(softmax_state *state, float *values, softmax_state later, const float *later_values, size_t count);

    void (*delta_rule)(const delta_run *run, float *buffer);

    /* Each does nothing but the one thing, as fast as it can, and returns the bytes or operations done. */
    double (*stream_memory)(const char *start, size_t bytes);
    double (*multiply_integers)(size_t rounds);
    double (*multiply_floats)(size_t rounds);
} cpu_kernels;

/* The tier that cpu_usable_tiers listed under `name`. */
const cpu_kernels *cpu_kernels_named(const char *name);
