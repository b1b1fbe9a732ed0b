#include "backends/cpu/layout.h"

#include "backends/cpu/regroup.h"

enum { ROWS_AT_ONCE = 4, WORDS_AT_ONCE = 4 };

matrix matrix_describe(const gguf_tensor *source)
{
    const bool has_header = has_halves(source->type);
    const size_t columns = ROUND_UP(source->shape[0], has_header ? 2 : 1);
    const size_t header_bytes = has_header ? DIVIDE_UP(columns, CHUNK_COLUMNS) * FACTORS_BYTES : 0;
    return (matrix){
        .source = source,
        .panels = DIVIDE_UP(source->shape[1], PANEL_ROWS),
        .panel_bytes = header_bytes + PANEL_ROWS * weights_bytes(source->type, columns),
        .header_bytes = header_bytes,
        .chunk_bytes = PANEL_ROWS * weights_bytes(source->type, CHUNK_COLUMNS),
    };
}

size_t matrix_first_row(const matrix *m, size_t panel)
{
    return panel / m->panels * m->source->shape[1] + panel % m->panels * PANEL_ROWS;
}

/* Loads four words from each of four rows; out[i] gets word i of them all. */
ALWAYS_INLINE void transpose(const char *const rows[ROWS_AT_ONCE], size_t offset, four_words out[WORDS_AT_ONCE])
{
    four_words in[ROWS_AT_ONCE], mixed[ROWS_AT_ONCE];
    UNROLLED (r, ROWS_AT_ONCE)
        memcpy(&in[r], rows[r] + offset, sizeof in[r]);
    UNROLLED (i, 2) {
        mixed[i] = SHUFFLE(four_words, in[2 * i], in[2 * i + 1], 0, 4, 1, 5);
        mixed[2 + i] = SHUFFLE(four_words, in[2 * i], in[2 * i + 1], 2, 6, 3, 7);
    }
    UNROLLED (i, 2) {
        out[2 * i] = SHUFFLE(four_words, mixed[2 * i], mixed[2 * i + 1], 0, 1, 4, 5);
        out[2 * i + 1] = SHUFFLE(four_words, mixed[2 * i], mixed[2 * i + 1], 2, 3, 6, 7);
    }
}

DEFINE_BUNDLE_QUAD(bundle_quad, four_words)

enum { MOST_WORDS = 52, MOST_BUNDLE_QUADS = 8 };

/* Where a file keeps a quad of a bundle: its low four bits in each byte of one word, and the others in another. */
typedef struct {
    size_t low_word, low_shift, high_word, high_shift;
    bool high_adjacent; /* the four high bits lie side by side, rather than one field in each byte */
} quad_source;

ALWAYS_INLINE quad_source quad_source_of(weight_type type, size_t bundle, size_t quad)
{
    if (type == TYPE_Q5_K)
        return (quad_source){11 + bundle / 2 * 8 + quad, bundle % 2 * 4, 3 + quad, bundle, false};
    if (type != TYPE_Q6_K)
        return (quad_source){1 + quad % 4, quad / 4 * 4, 0, 4 * quad, true};
    const size_t half = bundle / 8, i = bundle % 8 * 4 + quad;
    return (quad_source){16 * half + i % 16, i / 16 * 4, 32 + 8 * half + i % 8, i / 8 * 2, false};
}

ALWAYS_INLINE four_words read_file_quad(const four_words *file, quad_source source, size_t bits)
{
    four_words high = file[source.high_word] >> source.high_shift;
    if (source.high_adjacent) {
        high = (high & 15) | (high & 15) << 14;
        high |= high << 7;
    }
    return (file[source.low_word] >> source.low_shift & EACH_BYTE(15)) | (high & EACH_BYTE(bits == 5 ? 1 : 3)) << 4;
}

/* The inverse, into words that start as zeros. */
static void write_file_quad(four_words *file, quad_source source, four_words quad)
{
    four_words high = quad >> 4 & EACH_BYTE(15);
    if (source.high_adjacent)
        high = (high | high >> 7 | high >> 14 | high >> 21) & 15;
    file[source.low_word] |= (quad & EACH_BYTE(15)) << source.low_shift;
    file[source.high_word] |= high << source.high_shift;
}

ALWAYS_INLINE void make_bundle(weight_type type, const four_words *file, size_t index, four_words *bundle)
{
    const size_t bits = block_layout_of(type).bundle_bits;
    UNROLLED (quad, bundle_quads(bits)) {
        const four_words wanted = read_file_quad(file, quad_source_of(type, index, quad), bits);
        if (quad < bundle_words(bits)) {
            bundle[quad] = wanted;
            continue;
        }
        const four_words wrong = bundle_quad(bits, bundle, quad) ^ wanted;
        UNROLLED (word, bundle_words(bits)) {
            const bundle_term term = bundle_term_of(bits, quad, word);
            bundle[word] ^= (wrong & EACH_BYTE(term.owned)) << term.shift;
        }
    }
}

ALWAYS_INLINE bool is_in_bundle(block_layout layout, size_t word)
{
    return word - layout.first_bundle_word < layout.bundles * bundle_words(layout.bundle_bits);
}

/* Interleaves one block of four rows, the first of which is `lane` of the panel. */
ALWAYS_INLINE void pack_block(weight_type type, const char *const rows[ROWS_AT_ONCE], size_t offset, size_t lane,
                              char *out)
{
    const block_layout layout = block_layout_of(type);
    char *lines = out + first_line_offset(type) + 4 * lane;
    UNROLLED (r, ROWS_AT_ONCE) {
        UNROLLED (i, layout.factors)
            memcpy(out + i * FACTORS_BYTES + 2 * (lane + r), rows[r] + offset + layout.factor_offset + 2 * i, 2);
        if (has_exponents(type))
            out[lane + r] = rows[r][offset];
        if (layout.words == 1)
            memcpy(lines + 4 * r, rows[r] + offset, 4);
    }
    if (layout.words < WORDS_AT_ONCE)
        return;
    four_words file[MOST_WORDS];
    UNROLLED (piece, DIVIDE_UP(layout.words, WORDS_AT_ONCE)) {
        const size_t first = MIN_OF(piece * WORDS_AT_ONCE, layout.words - WORDS_AT_ONCE); /* the last may overlap */
        transpose(rows, offset + layout.word_offset + 4 * first, file + first);
        UNROLLED (i, WORDS_AT_ONCE) {
            if (!is_in_bundle(layout, first + i) && !is_regrouped(type))
                memcpy(lines + (first + i) * LINE_BYTES, &file[first + i], sizeof *file);
        }
    }
    if (is_regrouped(type)) {
        four_words regrouped[MOST_WORDS];
        memcpy(regrouped, file, layout.words * sizeof *file);
        regroup(type, file, regrouped);
        UNROLLED (i, layout.words)
            memcpy(lines + i * LINE_BYTES, &regrouped[i], sizeof *regrouped);
    }
    const size_t size = bundle_words(layout.bundle_bits);
    UNROLLED (index, layout.bundles) {
        four_words bundle[MOST_BUNDLE_QUADS];
        make_bundle(type, file, index, bundle);
        UNROLLED (i, size)
            memcpy(lines + (layout.first_bundle_word + index * size + i) * LINE_BYTES, &bundle[i], sizeof *bundle);
    }
}

/* The same for the floats in 16 bytes of each row. */
ALWAYS_INLINE void pack_floats(weight_type type, const char *const rows[ROWS_AT_ONCE], size_t offset, size_t lane,
                               char *out)
{
    typedef uint16_t eight_halves __attribute__((vector_size(16)));
    four_words words[WORDS_AT_ONCE];
    transpose(rows, offset, words);
    UNROLLED (i, WORDS_AT_ONCE) {
        if (type == TYPE_F32) {
            memcpy(out + i * LINE_BYTES + 4 * lane, &words[i], sizeof words[i]);
            continue;
        }
        const eight_halves pairs = (eight_halves)words[i];
        const eight_halves columns = SHUFFLE(eight_halves, pairs, pairs, 0, 2, 4, 6, 1, 3, 5, 7);
        UNROLLED (half, 2)
            memcpy(out + (2 * i + half) * FACTORS_BYTES + 2 * lane, (const char *)&columns + 8 * half, 8);
    }
}

ALWAYS_INLINE void pack_panel(weight_type type, const char *source, size_t row_bytes, size_t stride, size_t row_count,
                              char *out)
{
    const size_t block_bytes = interleaved_bytes(type) / PANEL_ROWS;
    const bool is_float = block_bytes <= sizeof(float);
    for (size_t lane = 0; lane < row_count; lane += ROWS_AT_ONCE) {
        /* Past the last row, repeat it: any finite weights do for results that are thrown away. */
        const char *rows[ROWS_AT_ONCE];
        UNROLLED (r, ROWS_AT_ONCE)
            rows[r] = source + MIN_OF(lane + r, row_count - 1) * stride;
        const char *later = source + (lane + ROWS_AT_ONCE) * stride;
        size_t offset = 0;
        for (; is_float && offset + sizeof(four_words) <= row_bytes; offset += sizeof(four_words)) {
            PREFETCH(later + ROWS_AT_ONCE * offset);
            pack_floats(type, rows, offset, lane, out + offset * PANEL_ROWS);
        }
        for (; offset < row_bytes; offset += block_bytes) {
            UNROLLED (line, DIVIDE_UP(ROWS_AT_ONCE * block_bytes, CACHE_LINE_BYTES))
                PREFETCH(later + ROWS_AT_ONCE * offset + line * CACHE_LINE_BYTES);
            pack_block(type, rows, offset, lane, out + offset * PANEL_ROWS);
        }
    }
}

/* Without their signs, floats are in the same order as their bits. */
static void find_largest(const int16_t *restrict columns, size_t count, int16_t *restrict out)
{
    int16_t largest[PANEL_ROWS] = {0};
    for (size_t column = 0; column < count; column++, columns += PANEL_ROWS) {
        for (size_t row = 0; row < PANEL_ROWS; row++) {
            const int16_t size = (int16_t)(columns[row] & INT16_MAX);
            largest[row] = (int16_t)MAX_OF(largest[row], size);
        }
    }
    memcpy(out, largest, sizeof largest);
}

void matrix_pack_panel(const matrix *m, size_t panel, char *out)
{
    const char *source = tensor_row(m->source, panel / m->panels, panel % m->panels * PANEL_ROWS);
    const size_t stride = tensor_row_stride(m->source);
    const size_t rows = MIN_OF(m->source->shape[1] - panel % m->panels * PANEL_ROWS, PANEL_ROWS);
    const size_t width = m->source->shape[0], row_bytes = weights_bytes(m->source->type, width);
    char *body = out + m->header_bytes;
    switch (m->source->type) {
#define PACK_AS(type, name)                                      \
    case type:                                                   \
        pack_panel(type, source, row_bytes, stride, rows, body); \
        break;
        EACH_FLOAT_TYPE(PACK_AS)
        EACH_QUANTIZED_TYPE(PACK_AS)
        EACH_GRID_TYPE(PACK_AS)
        PACK_AS(TYPE_MXFP4_PAIRED, )
    default:
        break;
    }
    for (size_t chunk = 0; chunk < m->header_bytes / FACTORS_BYTES; chunk++)
        find_largest((const int16_t *)(body + chunk * m->chunk_bytes),
                     MIN_OF(width - chunk * CHUNK_COLUMNS, CHUNK_COLUMNS), (int16_t *)out + chunk * PANEL_ROWS);
}

/* Rebuilds a file's block from one lane. */
static void unpack_block(weight_type type, const char *in, size_t lane, char *block)
{
    const block_layout layout = block_layout_of(type);
    four_words resident[MOST_WORDS] = {0}, file[MOST_WORDS] = {0};
    for (size_t i = 0; i < layout.factors; i++, in += FACTORS_BYTES)
        memcpy(block + layout.factor_offset + 2 * i, in + 2 * lane, 2);
    for (size_t i = 0; i < layout.words; i++)
        memcpy(is_in_bundle(layout, i) ? &resident[i] : &file[i], in + i * LINE_BYTES + 4 * lane, 4);
    for (size_t index = 0; index < layout.bundles; index++) {
        const size_t bits = layout.bundle_bits;
        const four_words *bundle = resident + layout.first_bundle_word + index * bundle_words(bits);
        for (size_t quad = 0; quad < bundle_quads(bits); quad++)
            write_file_quad(file, quad_source_of(type, index, quad), bundle_quad(bits, bundle, quad));
    }
    for (size_t i = 0; i < layout.words; i++)
        memcpy(block + layout.word_offset + 4 * i, &file[i], 4);
}

void matrix_read_row(const matrix *m, size_t row, float *out)
{
    const weight_type type = m->source->type;
    const weight_traits *traits = weight_traits_of(type);
    const size_t lane = row % PANEL_ROWS;
    const char *in = matrix_panel(m, 0, row / PANEL_ROWS) + m->header_bytes;
    for (size_t column = 0; column < m->source->shape[0]; column += traits->block_weights) {
        _Alignas(uint32_t) char block[sizeof(block_q6_k)];
        if (traits->block_weights > 1)
            unpack_block(type, in, lane, block);
        traits->decode(traits->block_weights > 1 ? block : in + lane * traits->block_bytes, out + column);
        in += interleaved_bytes(type);
    }
}
