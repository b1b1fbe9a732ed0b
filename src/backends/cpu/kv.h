/* How keys and values lie in a page.
 *
 * Each KV head of a layer is one piece: its keys as panels of 32 tokens, then its values as panels of 32 dimensions. In
 * fp16, both are what the float product kernel takes. 8 bits and latent values are turned into that form as they are
 * read. In 16-bit integers, each two neighbouring columns of a panel are interleaved, and the piece ends in kv_scales.
 */
#pragma once

#include "backends/cpu/layout.h"
#include "program/program.h"

enum { KV_BLOCK = PANEL_ROWS * PANEL_ROWS }; /* the numbers of 32 tokens in 32 dimensions */

static inline size_t padded_value_size(const attention_op *a)
{
    return ROUND_UP(a->value_size, PANEL_ROWS);
}

static inline bool is_multiplied_as_stored(const attention_op *a)
{
    return a->kv_type == KV_F16 && a->values != VALUES_LATENT;
}

/* Keys that are converted as they are read fill whole blocks. */
static inline size_t stored_key_size(const attention_op *a)
{
    return ROUND_UP(a->key_size, is_multiplied_as_stored(a) ? 2 : PANEL_ROWS);
}

static inline size_t kv_piece_numbers(const attention_op *a)
{
    return KV_PAGE_TOKENS * (stored_key_size(a) + (a->values == VALUES_LATENT ? 0 : padded_value_size(a)));
}

/* In 8 bits, each block is stored like this. A key's columns are its dimensions, and a value's are tokens. */
typedef struct {
    int8_t q[PANEL_ROWS / 4][PANEL_ROWS][4]; /* [column / 4][row][column % 4] */
    uint16_t scales[PANEL_ROWS];             /* fp16, for each token */
} kv_block_q8;

/* In bf16, for each token. */
typedef struct {
    uint16_t keys[KV_PAGE_TOKENS], values[KV_PAGE_TOKENS];
} kv_scales;

static inline size_t kv_scales_offset(const attention_op *a)
{
    return kv_piece_numbers(a) * sizeof(uint16_t);
}

/* The same on every tier, as memory is planned without one. */
static inline size_t kv_piece_bytes(const attention_op *a)
{
    if (a->kv_type == KV_Q8)
        return kv_piece_numbers(a) / KV_BLOCK * sizeof(kv_block_q8);
    return kv_scales_offset(a) + (is_multiplied_as_stored(a) ? sizeof(kv_scales) : 0);
}

/* Where dimension 0 of a position's key is; the others follow PANEL_ROWS apart. */
static inline size_t key_offset(const attention_op *a, size_t position)
{
    return position % KV_PAGE_TOKENS / PANEL_ROWS * PANEL_ROWS * stored_key_size(a) + position % PANEL_ROWS;
}

/* Where PANEL_ROWS dimensions of a position's value are, from `dimension` on. */
static inline size_t value_offset(const attention_op *a, size_t position, size_t dimension)
{
    return (stored_key_size(a) + dimension) * KV_PAGE_TOKENS + position % KV_PAGE_TOKENS * PANEL_ROWS;
}
