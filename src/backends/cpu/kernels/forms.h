/* The form in which each quantised type's weights are multiplied. A quad is four columns, as one byte each in every
 * row's lane. */
#pragma once

enum { CHUNK_QUADS = CHUNK_COLUMNS / 4 };

/* Whether its blocks have 32 weights. The others have 256, and are here all called K types. */
ALWAYS_INLINE bool has_small_blocks(weight_type type)
{
    return input_kind_of(type) == INPUT_SCALE_32;
}

/* Columns that share a scale, in quads. */
ALWAYS_INLINE size_t group_quads(weight_type type)
{
    return type == TYPE_Q6_K || type == TYPE_Q2_K || type == TYPE_Q3_K || has_grid(type) ? 4 : 8;
}

/* Groups that share their bytes are taken together in a round, so that all shifts are constants. */
ALWAYS_INLINE size_t round_groups(weight_type type)
{
    return type == TYPE_Q4_K || type == TYPE_Q3_K ? 2 : 1;
}

ALWAYS_INLINE size_t round_count(weight_type type, size_t columns)
{
    return (has_small_blocks(type) ? columns : CHUNK_COLUMNS) / (4 * group_quads(type) * round_groups(type));
}

#define IS_IQ2(type) ((type) == TYPE_IQ2_XXS || (type) == TYPE_IQ2_XS || (type) == TYPE_IQ2_S)

/* Whether its weights take a whole byte, and so need dot_q8. */
ALWAYS_INLINE bool has_whole_bytes(weight_type type)
{
    return type == TYPE_Q8_0 || type == TYPE_IQ4_NL || type == TYPE_IQ4_XS || IS_IQ2(type);
}

/* What is added to its weights to make them unsigned. Q3_K's are first multiplied by 8, to share Q6_K's bias. */
ALWAYS_INLINE int weight_bias(weight_type type)
{
    if (has_whole_bytes(type))
        return Q8_BIASED ? 128 : 0;
    if (type == TYPE_Q6_K || type == TYPE_Q3_K || has_grid(type))
        return 32;
    return type == TYPE_Q5_0 || type == TYPE_Q5_1 || type == TYPE_MXFP4 ? 16 : type == TYPE_Q4_0 ? 8 : 0;
}

ALWAYS_INLINE bool starts_from_zero(weight_type type)
{
    return weight_bias(type) == 0;
}

ALWAYS_INLINE bool has_minimums(weight_type type)
{
    return block_layout_of(type).factors == 2 && type != TYPE_IQ4_XS;
}

/* A weight of Q2_K or Q3_K times its group's scale still fits a byte. So when they are expanded, the scales are folded
 * in, and a whole chunk is one sum. Narrow sums would overflow. */
#define FOLDS_SCALES(type) (!SUMS_ARE_NARROW && ((type) == TYPE_Q2_K || (type) == TYPE_Q3_K))

/* The quads at the start of each group of Q4_K that are multiplied in pairs, and the largest input that they may have.
 */
#ifndef PAIRED_QUADS
#define PAIRED_QUADS 0
#endif
enum { PAIRED_LIMIT = 120 };

/* The most tokens for which weights are unpacked in registers. */
#define FEW_TOKENS_OF(type) (FOLDS_SCALES(type) ? (size_t)EXPANDED_TOKENS : (size_t)FEW_TOKENS)
