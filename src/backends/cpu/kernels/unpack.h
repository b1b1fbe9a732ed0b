/* How to get each quantised type's scales and weights out of a chunk. */
#pragma once

#include "weights/coded.h"

typedef struct {
    union {
        struct { /* the types with blocks of 32: w = scale q + offset */
            floats scale[8][PANEL_VECTORS], offset[8][PANEL_VECTORS];
        } small;
        struct { /* the K types */
            floats d[PANEL_VECTORS], dmin[PANEL_VECTORS];
            ints minimum_pairs[8][PANEL_VECTORS];
            group_scale scale[16][PANEL_VECTORS];
            floats paired_term[8][PANEL_VECTORS];
        } k;
    };
    ints levels;                            /* of the IQ4 types and MXFP4, as look_up_bytes takes them */
    ints quads[CHUNK_QUADS][PANEL_VECTORS]; /* only when expanded */
} unpacked_chunk;
_Static_assert(sizeof(unpacked_chunk) <= UNPACKED_BYTES, "the caller's buffer holds it");

ALWAYS_INLINE ints load_line(weight_type type, const char *block, size_t word, size_t vector)
{
    return load_ints(block + first_line_offset(type) + word * LINE_BYTES + vector * VECTOR_BYTES);
}

ALWAYS_INLINE floats load_factor(const char *block, size_t factor, size_t vector)
{
    return load_fp16((const uint16_t *)(block + factor * FACTORS_BYTES) + vector * LANES);
}

ALWAYS_INLINE bool has_levels(weight_type type)
{
    return type == TYPE_IQ4_NL || type == TYPE_IQ4_XS || type == TYPE_MXFP4;
}

ALWAYS_INLINE ints load_levels(const coded_format *format, int bias)
{
    return add_to_bytes(load_byte_table(format->levels), bias);
}

DEFINE_SPREAD_NIBBLES(spread_nibbles, words)
DEFINE_BUNDLE_QUAD(bundle_quad, words)

/* Eight times the weights of quad `index` of a round. */
ALWAYS_INLINE ints unpack_q3_k_quad(const char *chunk, size_t round, size_t index, size_t vector)
{
    if (index < 6)
        return byte_field(load_line(TYPE_Q3_K, chunk, 3 * round + index / 2, vector), index % 2 * 3, 3, 3);
    return byte_field(load_line(TYPE_Q3_K, chunk, 3 * round + index - 6, vector), 6, 2, 3) |
           byte_field(load_line(TYPE_Q3_K, chunk, 3 * round + 2, vector), index, 1, 5);
}

/* Quad `quad` of the group that has its turn in a round. */
ALWAYS_INLINE ints unpack_quad(weight_type type, const tile *job, size_t round, size_t turn, size_t quad, size_t vector)
{
    const block_layout layout = block_layout_of(type);
    const bool is_small = has_small_blocks(type);
    const char *block = job->weights + (is_small ? round * interleaved_bytes(type) : 0);
    if (layout.bundles > 0) {
        const size_t size = bundle_words(layout.bundle_bits);
        words bundle[5];
        UNROLLED (i, size)
            bundle[i] =
                (words)load_line(type, block, layout.first_bundle_word + (is_small ? 0 : round * size) + i, vector);
        return (ints)bundle_quad(layout.bundle_bits, bundle, quad);
    }
    if (type == TYPE_Q8_0)
        return load_line(type, block, quad, vector) ^ (Q8_BIASED ? (int32_t)EACH_BYTE(0x80) : 0);
    if (type == TYPE_Q4_K)
        return byte_field(load_line(type, block, 3 + 8 * round + quad, vector), 4 * turn, 4, 0);
    if (type == TYPE_Q2_K)
        return byte_field(load_line(type, block, 4 + round, vector), 2 * quad, 2, 0);
    if (type == TYPE_Q3_K)
        return unpack_q3_k_quad(block, round, 4 * turn + quad, vector);
    const ints nibbles =
        byte_field(load_line(type, block, (is_small ? 0 : 1 + 4 * round) + quad % 4, vector), quad / 4 * 4, 4, 0);
    return has_levels(type) ? look_up_bytes(((const unpacked_chunk *)job->unpacked)->levels, nibbles) : nibbles;
}

/* The scales of groups 4 `index` to 4 `index` + 3, as signed bytes, in Q2_K, Q3_K or Q6_K. */
ALWAYS_INLINE ints four_scales(weight_type type, const char *chunk, size_t index, size_t v)
{
    if (type == TYPE_Q6_K)
        return load_line(type, chunk, 48 + index, v);
    if (type == TYPE_Q2_K)
        return byte_field(load_line(type, chunk, index, v), 0, 4, 0);
    return add_to_bytes(byte_field(load_line(type, chunk, 24 + index % 2, v), index / 2 * 4, 4, 0) |
                            byte_field(load_line(type, chunk, 26, v), 2 * index, 2, 4),
                        -32);
}

/* Masking pairs each of four minimums with the next but one, which is the order of the inputs' sums. */
ALWAYS_INLINE void pair_minimums(ints four, size_t index, size_t v, unpacked_chunk *out)
{
    UNROLLED (i, 2)
        out->k.minimum_pairs[2 * index + i][v] = four >> i * 8 & 0x00ff00ff;
}

ALWAYS_INLINE void unpack_sixteen_scales(weight_type type, const char *chunk, size_t v, unpacked_chunk *out)
{
    UNROLLED (i, 4) {
        const ints scales = four_scales(type, chunk, i, v);
        UNROLLED (g, 4)
            out->k.scale[4 * i + g][v] = scale_from_byte(scales, g);
        if (type == TYPE_Q2_K)
            pair_minimums(byte_field(load_line(type, chunk, i, v), 4, 4, 0), i, v, out);
    }
    if (type == TYPE_Q2_K)
        out->k.dmin[v] = load_factor(chunk, 1, v);
    if (type == TYPE_Q3_K)
        out->k.d[v] *= 0.125F;
}

ALWAYS_INLINE void unpack_iq4_xs_scales(const char *chunk, size_t v, unpacked_chunk *out)
{
    const words high = (words)load_bf16((const uint16_t *)(chunk + FACTORS_BYTES) + v * LANES) >> 16;
    UNROLLED (odd, 2) {
        const ints scales = add_to_bytes(byte_field(load_line(TYPE_IQ4_XS, chunk, 0, v), 4 * odd, 4, 0) |
                                             byte_field((ints)spread_nibbles(high), 2 * odd, 2, 4),
                                         -32);
        UNROLLED (i, 4)
            out->k.scale[2 * i + odd][v] = scale_from_byte(scales, i);
    }
}

ALWAYS_INLINE void unpack_k_scales(weight_type type, const char *chunk, size_t v, unpacked_chunk *out)
{
    out->k.d[v] = load_factor(chunk, 0, v);
    if (group_quads(type) == 4) {
        unpack_sixteen_scales(type, chunk, v, out);
        return;
    }
    if (type == TYPE_IQ4_XS) {
        unpack_iq4_xs_scales(chunk, v, out);
        return;
    }
    out->k.dmin[v] = load_factor(chunk, 1, v);
    ints sixes[2][2]; /* [scales, minimums][groups 0 to 3, 4 to 7] */
    UNROLLED (i, 2) {
        const ints packed = load_line(type, chunk, i, v);
        sixes[i][0] = byte_field(packed, 0, 6, 0);
        sixes[i][1] = byte_field(load_line(type, chunk, 2, v), 4 * i, 4, 0) | byte_field(packed, 6, 2, 4);
    }
    UNROLLED (g, 8)
        out->k.scale[g][v] = scale_from_byte(sixes[0][g / 4], g % 4);
    UNROLLED (i, 2)
        pair_minimums(sixes[1][i], i, v, out);
}

/* An exponent of 0 gives 0 in place of 2^-128, and one of 255, which stands for a NaN, gives infinity. */
ALWAYS_INLINE floats load_exponents(const char *block, size_t vector)
{
    return (floats)(load_bytes((const uint8_t *)block + vector * LANES) << 23) * 0.5F;
}

ALWAYS_INLINE void unpack_scales(weight_type type, const tile *job)
{
    unpacked_chunk *out = job->unpacked;
    const char *block = job->weights;
    if (has_levels(type))
        out->levels = load_levels(coded_format_of(type), weight_bias(type));
    if (!has_small_blocks(type)) {
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            unpack_k_scales(type, block, v, out);
        return;
    }
    for (size_t g = 0, groups = job->columns / 32; g < groups; g++, block += interleaved_bytes(type)) {
        UNROLLED (v, PANEL_VECTORS) {
            const floats scale = has_exponents(type) ? load_exponents(block, v) : load_factor(block, 0, v);
            out->small.scale[g][v] = scale;
            /* Q5_1 is multiplied as q - 16, like Q5_0, so that its sums fit 16 bits. */
            if (has_minimums(type))
                out->small.offset[g][v] = load_factor(block, 1, v) + (type == TYPE_Q5_1 ? 16 * scale : (floats){0});
        }
    }
}

ALWAYS_INLINE void expand_weights(weight_type type, const tile *shared_job)
{
    const tile copy = *shared_job, *job = &copy; /* which stores through its pointers cannot change */
    unpacked_chunk *out = job->unpacked;
    for (size_t round = 0, rounds = round_count(type, job->columns); round < rounds; round++) {
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            UNROLLED (turn, round_groups(type))
                UNROLLED (quad, group_quads(type))
                    out->quads[(round * round_groups(type) + turn) * group_quads(type) + quad][v] =
                        unpack_quad(type, job, round, turn, quad, v);
        }
    }
}
