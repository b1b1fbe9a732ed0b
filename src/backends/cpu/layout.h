/* The one resident layout of weights, the same for every instruction set and token count, and about the file's size.
 *
 * A matrix is cut into panels of 32 rows. Within a panel, the 32 blocks that cover the same columns are interleaved:
 * first each fp16 factor of all 32 rows, then each 32-bit word of all 32 rows (a "line"). So a vector lane always
 * belongs to one row and holds four of its columns, no sum runs across lanes, and a panel is one sequential stream.
 * Float weights are blocks of a single factor or word.
 *
 * A panel of 16-bit floats has an even number of columns, after a header of one more for each chunk, which holds the
 * size of each row's largest weight there. */
#pragma once

#include "base/compiler.h"
#include "weights/tensor_rows.h"

enum {
    PANEL_ROWS = 32,
    FACTORS_BYTES = PANEL_ROWS * 2,
    LINE_BYTES = PANEL_ROWS * 4,
    CHUNK_COLUMNS = 256, /* kernels take a panel this many columns at a time */
};

/* Calls X(type, name) for each type that has kernels. Once resident, TYPE_MXFP4_PAIRED is TYPE_MXFP4. */
// clang-format off
#define EACH_FLOAT_TYPE(X) X(TYPE_F32, f32) X(TYPE_F16, f16) X(TYPE_BF16, bf16)
#define EACH_QUANTIZED_TYPE(X)                                                                     \
    X(TYPE_Q4_0, q4_0) X(TYPE_Q4_1, q4_1) X(TYPE_Q5_0, q5_0) X(TYPE_Q5_1, q5_1) X(TYPE_Q8_0, q8_0) \
    X(TYPE_Q4_K, q4_k) X(TYPE_Q5_K, q5_k) X(TYPE_Q6_K, q6_k) X(TYPE_Q2_K, q2_k) X(TYPE_Q3_K, q3_k) \
    X(TYPE_IQ4_NL, iq4_nl) X(TYPE_IQ4_XS, iq4_xs) X(TYPE_MXFP4, mxfp4)
#define EACH_GRID_TYPE(X)                                                                          \
    X(TYPE_IQ1_S, iq1_s) X(TYPE_IQ1_M, iq1_m) X(TYPE_IQ2_XXS, iq2_xxs) X(TYPE_IQ2_XS, iq2_xs)      \
    X(TYPE_IQ2_S, iq2_s) X(TYPE_IQ3_XXS, iq3_xxs) X(TYPE_IQ3_S, iq3_s)
// clang-format on

typedef struct {
    size_t factors, factor_offset; /* how many 16-bit numbers a file block has, and where */
    size_t words, word_offset;
    size_t bundle_bits, bundles, first_bundle_word; /* 0 bits for the types that have none */
} block_layout;

ALWAYS_INLINE block_layout block_layout_of(weight_type type)
{
    switch (type) {
    case TYPE_F32:
        return (block_layout){.words = 1};
    case TYPE_Q4_0:
    case TYPE_IQ4_NL:
        return (block_layout){1, 0, 4, 2, 0, 0, 0};
    case TYPE_Q4_1:
        return (block_layout){2, 0, 4, 4, 0, 0, 0};
    case TYPE_Q5_0:
        return (block_layout){1, 0, 5, 2, 5, 1, 0};
    case TYPE_Q5_1:
        return (block_layout){2, 0, 5, 4, 5, 1, 0};
    case TYPE_Q8_0:
        return (block_layout){1, 0, 8, 2, 0, 0, 0};
    case TYPE_Q4_K:
        return (block_layout){2, 0, 35, 4, 0, 0, 0};
    case TYPE_Q5_K:
        return (block_layout){2, 0, 43, 4, 5, 8, 3};
    case TYPE_Q6_K:
        return (block_layout){1, 208, 52, 0, 6, 16, 0};
    case TYPE_Q2_K:
        return (block_layout){2, 80, 20, 0, 0, 0, 0};
    case TYPE_Q3_K:
        return (block_layout){1, 108, 27, 0, 0, 0, 0};
    case TYPE_IQ4_XS:
        return (block_layout){2, 0, 33, 4, 0, 0, 0};
    case TYPE_MXFP4:
    case TYPE_MXFP4_PAIRED:
        return (block_layout){0, 0, 4, 1, 0, 0, 0};
    case TYPE_IQ1_S:
        return (block_layout){1, 0, 12, 2, 0, 0, 0};
    case TYPE_IQ1_M:
        return (block_layout){0, 0, 14, 0, 0, 0, 0};
    case TYPE_IQ2_XXS:
        return (block_layout){1, 0, 16, 2, 0, 0, 0};
    case TYPE_IQ2_XS:
        return (block_layout){1, 0, 18, 2, 0, 0, 0};
    case TYPE_IQ2_S:
        return (block_layout){1, 0, 20, 2, 0, 0, 0};
    case TYPE_IQ3_XXS:
        return (block_layout){1, 0, 24, 2, 0, 0, 0};
    case TYPE_IQ3_S:
        return (block_layout){1, 0, 27, 2, 0, 0, 0};
    default:
        return (block_layout){.factors = 1};
    }
}

/* Files split five-bit and six-bit weights over two places, which is slow to undo. Here the weights that share a scale
 * form a bundle instead: 8 quads (of four columns, a byte each) in 5 words, or 4 quads in 3 words. The first quads are
 * the low bits of the words' bytes. Each further quad is the XOR of some shifted words, masked once at the end: the
 * spare top bits are chosen so that everything else that the shifts drag in cancels. */
ALWAYS_INLINE size_t bundle_words(size_t bits)
{
    return bits == 5 ? 5 : 3;
}

ALWAYS_INLINE size_t bundle_quads(size_t bits)
{
    return bits == 5 ? 8 : 4;
}

typedef struct {
    uint8_t shift; /* 0 if the word takes no part */
    uint8_t owned; /* the bits of the quad that this word's spare bits decide */
} bundle_term;

ALWAYS_INLINE bundle_term bundle_term_of(size_t bits, size_t quad, size_t word)
{
    static const bundle_term sixes[] = {{6, 0x03}, {4, 0x0c}, {2, 0x30}};
    static const bundle_term fives[][5] = {
        {[0] = {5, 0x07}, [3] = {2, 0x18}},
        {[1] = {5, 0x07}, [4] = {2, 0x18}},
        {[2] = {5, 0x07}, [3] = {4, 0x08}, [4] = {3, 0x10}},
    };
    return bits == 5 ? fives[quad - 5][word] : sixes[word];
}

/* Defines `name`, which gets a quad from a bundle's words, each a `vector` of uint32_t. */
#define DEFINE_BUNDLE_QUAD(name, vector)                                         \
    ALWAYS_INLINE vector name(size_t bits, const vector bundle[], size_t quad)   \
    {                                                                            \
        vector mixed = quad < bundle_words(bits) ? bundle[quad] : (vector){0};   \
        UNROLLED (word, quad < bundle_words(bits) ? 0 : bundle_words(bits)) {    \
            if (bundle_term_of(bits, quad, word).shift)                          \
                mixed ^= bundle[word] >> bundle_term_of(bits, quad, word).shift; \
        }                                                                        \
        return mixed & EACH_BYTE((1U << bits) - 1);                              \
    }

#define EACH_BYTE(byte) (0x01010101U * (byte))

/* Defines `name`, which moves each of the low four nibbles of a word to a byte. */
#define DEFINE_SPREAD_NIBBLES(name, vector)                              \
    ALWAYS_INLINE vector name(vector nibbles)                            \
    {                                                                    \
        const vector pairs = (nibbles & 0xff) | (nibbles & 0xff00) << 8; \
        return (pairs | pairs << 4) & EACH_BYTE(15);                     \
    }

/* A byte for each row, in place of a factor. */
ALWAYS_INLINE bool has_exponents(weight_type type)
{
    return type == TYPE_MXFP4 || type == TYPE_MXFP4_PAIRED;
}

ALWAYS_INLINE size_t first_line_offset(weight_type type)
{
    return has_exponents(type) ? PANEL_ROWS : block_layout_of(type).factors * FACTORS_BYTES;
}

/* Of 32 interleaved blocks. */
ALWAYS_INLINE size_t interleaved_bytes(weight_type type)
{
    return first_line_offset(type) + block_layout_of(type).words * LINE_BYTES;
}

ALWAYS_INLINE bool has_grid(weight_type type)
{
#define OR_IS(candidate, name) || type == (candidate)
    return false EACH_GRID_TYPE(OR_IS);
#undef OR_IS
}

/* Whether regroup.h changes its words. */
ALWAYS_INLINE bool is_regrouped(weight_type type)
{
    return type == TYPE_Q2_K || type == TYPE_Q3_K || type == TYPE_MXFP4_PAIRED ||
           (has_grid(type) && type != TYPE_IQ1_S && type != TYPE_IQ1_M);
}

/* Where the words of signs start, in the IQ2 and IQ3 types. */
ALWAYS_INLINE size_t first_sign_word(weight_type type)
{
    return type == TYPE_IQ3_S ? 18 : type == TYPE_IQ3_XXS ? 16 : 8;
}

/* A tensor in this layout. Each expert's rows are padded to whole panels. */
typedef struct {
    const gguf_tensor *source;
    size_t panels; /* of one expert */
    size_t panel_bytes, header_bytes, chunk_bytes;
    char *data; /* NULL unless it is resident */
} matrix;

/* Without its data. */
matrix matrix_describe(const gguf_tensor *source);

static inline size_t matrix_bytes(const matrix *m)
{
    return m->source->shape[2] * m->panels * m->panel_bytes;
}

static inline char *matrix_panel(const matrix *m, size_t expert, size_t panel)
{
    return m->data + (expert * m->panels + panel) * m->panel_bytes;
}

/* Panels and rows are counted through all experts. */
size_t matrix_first_row(const matrix *m, size_t panel);
void matrix_pack_panel(const matrix *m, size_t panel, char *out);

/* Decodes one row, for a table of embeddings that is also the output matrix. Not for the types of coded.h. */
void matrix_read_row(const matrix *m, size_t row, float *out);
