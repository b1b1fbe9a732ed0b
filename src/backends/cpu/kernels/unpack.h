/* All that the kernels know about each quantised type: how to get its scales and its weights out of a chunk. A quad is
 * four columns, as one byte each in every row's lane. */
#pragma once

enum { CHUNK_QUADS = CHUNK_COLUMNS / 4 };

typedef struct {
    union {
        struct { /* the types with blocks of 32: w = scale q + offset */
            floats scale[8][PANEL_VECTORS], offset[8][PANEL_VECTORS];
        } small;
        struct { /* the K types */
            floats d[PANEL_VECTORS], dmin[PANEL_VECTORS];
            ints minimum_pairs[4][PANEL_VECTORS];
            group_scale scale[16][PANEL_VECTORS];
        } k;
    };
    ints quads[CHUNK_QUADS][PANEL_VECTORS]; /* only when expanded */
} unpacked_chunk;
_Static_assert(sizeof(unpacked_chunk) <= UNPACKED_BYTES, "the caller's buffer holds it");

ALWAYS_INLINE bool has_minimums(weight_type type)
{
    return block_layout_of(type).factors == 2;
}

/* Columns that share a scale, in quads. */
ALWAYS_INLINE size_t group_quads(weight_type type)
{
    return type == TYPE_Q6_K ? 4 : 8;
}

ALWAYS_INLINE ints load_line(weight_type type, const char *block, size_t word, size_t vector)
{
    return load_ints(block + block_layout_of(type).factors * FACTORS_BYTES + word * LINE_BYTES + vector * VECTOR_BYTES);
}

ALWAYS_INLINE floats load_factor(const char *block, size_t factor, size_t vector)
{
    return load_fp16((const uint16_t *)(block + factor * FACTORS_BYTES) + vector * LANES);
}

/* Groups that share their bytes are taken together in a round, so that all shifts are constants. */
ALWAYS_INLINE size_t round_groups(weight_type type)
{
    return type == TYPE_Q4_K ? 2 : 1;
}

ALWAYS_INLINE size_t round_count(weight_type type, size_t columns)
{
    return (input_kind_of(type) == INPUT_SCALE_256 ? CHUNK_COLUMNS : columns) /
           (4 * group_quads(type) * round_groups(type));
}

DEFINE_BUNDLE_QUAD(bundle_quad, words)

/* Quad `quad` of the group that has its turn in a round. */
ALWAYS_INLINE ints unpack_quad(weight_type type, const char *chunk, size_t round, size_t turn, size_t quad,
                               size_t vector)
{
    const block_layout layout = block_layout_of(type);
    const bool is_small = input_kind_of(type) == INPUT_SCALE_32;
    const char *block = chunk + (is_small ? round * interleaved_bytes(type) : 0);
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
    return byte_field(load_line(type, block, quad % 4, vector), quad / 4 * 4, 4, 0);
}

ALWAYS_INLINE void unpack_k_scales(weight_type type, const char *chunk, size_t v, unpacked_chunk *out)
{
    out->k.d[v] = load_factor(chunk, 0, v);
    if (type == TYPE_Q6_K) {
        UNROLLED (g, 16)
            out->k.scale[g][v] = scale_from_byte(load_line(type, chunk, 48 + g / 4, v), g % 4);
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
    /* Masking pairs each minimum with the next but one, which is the order of the inputs' sums. */
    UNROLLED (i, 4)
        out->k.minimum_pairs[i][v] = sixes[1][i / 2] >> i % 2 * 8 & 0x00ff00ff;
}

ALWAYS_INLINE void unpack_scales(weight_type type, const tile *job)
{
    unpacked_chunk *out = job->unpacked;
    const char *block = job->weights;
    if (input_kind_of(type) == INPUT_SCALE_256) {
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            unpack_k_scales(type, block, v, out);
        return;
    }
    for (size_t g = 0, groups = job->columns / 32; g < groups; g++, block += interleaved_bytes(type)) {
        UNROLLED (v, PANEL_VECTORS) {
            const floats scale = load_factor(block, 0, v);
            out->small.scale[g][v] = scale;
            /* Q5_1 is multiplied as q - 16, like Q5_0, so that its sums fit 16 bits. */
            if (has_minimums(type))
                out->small.offset[g][v] = load_factor(block, 1, v) + (type == TYPE_Q5_1 ? 16 * scale : (floats){0});
        }
    }
}

ALWAYS_INLINE void expand_weights(weight_type type, const tile *job)
{
    unpacked_chunk *out = job->unpacked;
    const char *chunk = job->weights;
    for (size_t round = 0, rounds = round_count(type, job->columns); round < rounds; round++) {
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            UNROLLED (turn, round_groups(type))
                UNROLLED (quad, group_quads(type))
                    out->quads[(round * round_groups(type) + turn) * group_quads(type) + quad][v] =
                        unpack_quad(type, chunk, round, turn, quad, v);
        }
    }
}
