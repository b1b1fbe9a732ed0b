/* The types that a tensor can have in a GGUF file, and the layout of their blocks. See also coded.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values are GGUF's ids. */
typedef enum {
    TYPE_F32 = 0,
    TYPE_F16 = 1,
    TYPE_Q4_0 = 2,
    TYPE_Q4_1 = 3,
    TYPE_MXFP4_PAIRED = 4, /* only in Ollama's first files of gpt-oss */
    TYPE_Q5_0 = 6,
    TYPE_Q5_1 = 7,
    TYPE_Q8_0 = 8,
    TYPE_Q2_K = 10,
    TYPE_Q3_K = 11,
    TYPE_Q4_K = 12,
    TYPE_Q5_K = 13,
    TYPE_Q6_K = 14,
    TYPE_IQ2_XXS = 16,
    TYPE_IQ2_XS = 17,
    TYPE_IQ3_XXS = 18,
    TYPE_IQ1_S = 19,
    TYPE_IQ4_NL = 20,
    TYPE_IQ3_S = 21,
    TYPE_IQ2_S = 22,
    TYPE_IQ4_XS = 23,
    TYPE_IQ1_M = 29,
    TYPE_BF16 = 30,
    TYPE_MXFP4 = 39,
    TYPE_ID_LIMIT = 64,
} weight_type;

/* `d`, `m` and `dmin` are fp16. In the blocks of 32, byte i of `q` holds weights i (low nibble) and i + 16, and bit i
 * of `high` is the fifth bit of weight i. */
typedef struct { /* w = d (q - 8) */
    uint16_t d;
    uint8_t q[16];
} block_q4_0;

typedef struct { /* w = d q + m */
    uint16_t d, m;
    uint8_t q[16];
} block_q4_1;

typedef struct { /* w = d (q - 16) */
    uint16_t d;
    uint8_t high[4], q[16];
} block_q5_0;

typedef struct { /* w = d q + m */
    uint16_t d, m;
    uint8_t high[4], q[16];
} block_q5_1;

typedef struct { /* w = d q */
    uint16_t d;
    int8_t q[32];
} block_q8_0;

/* Eight groups of 32: w = d scale[g] q - dmin min[g], with six-bit scales and minimums. For g < 4 they are the low six
 * bits of scales[g] and scales[g + 4]. Group g + 4 has its low four bits in the nibbles of scales[g + 8] and its top
 * two in the top bits of those same two bytes. Each 32 bytes of `q` hold two groups, the first in the low nibbles. */
typedef struct {
    uint16_t d, dmin;
    uint8_t scales[12], q[128];
} block_q4_k;

typedef struct { /* as Q4_K; bit g of high[i] is the fifth bit of weight i of group g */
    uint16_t d, dmin;
    uint8_t scales[12], high[32], q[128];
} block_q5_k;

/* Sixteen groups of 16: w = d scales[g] (q - 32). Within each half of 128 weights, weight i has its low four bits in
 * nibble i / 64 of low[i % 64] and its top two in bit pair i / 32 of high[i % 32]. */
typedef struct {
    uint8_t low[128], high[64];
    int8_t scales[16];
    uint16_t d;
} block_q6_k;

typedef struct {
    const char *name;
    uint32_t block_weights, block_bytes;
    /* Decodes one block, which must be aligned to two bytes. NULL for a type that burro knows of but cannot run. */
    void (*decode)(const void *block, float *out);
} weight_traits;

/* NULL for an unknown id. */
const weight_traits *weight_traits_of(uint32_t type);

static inline bool has_halves(weight_type type)
{
    return type == TYPE_F16 || type == TYPE_BF16;
}

/* `count` is a whole number of blocks. */
size_t weights_bytes(weight_type type, size_t count);
void weights_decode(weight_type type, const void *blocks, size_t count, float *out);
