#include "backends/cpu/layout.h"

/* Every processor has vectors of four words, and they keep up with memory here. */
typedef uint32_t four_words __attribute__((vector_size(16)));
enum { ROWS_AT_ONCE = 4, WORDS_AT_ONCE = 4 };

matrix matrix_describe(const gguf_tensor *source)
{
    return (matrix){
        .source = source,
        .panels = DIVIDE_UP(source->shape[1], PANEL_ROWS),
        .panel_bytes = PANEL_ROWS * weights_bytes(source->type, source->shape[0]),
    };
}

const char *matrix_source_panel(const matrix *m, size_t panel)
{
    const size_t row = panel / m->panels * m->source->shape[1] + panel % m->panels * PANEL_ROWS;
    return m->source->data + row * (m->panel_bytes / PANEL_ROWS);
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

ALWAYS_INLINE four_words move_fifth_bits(four_words bits)
{
    four_words moved = {0};
    UNROLLED (byte, 4) {
        four_words every_fourth = bits >> byte & 0x11111111;
        every_fourth = (every_fourth | every_fourth >> 3) & 0x03030303;
        every_fourth = (every_fourth | every_fourth >> 6) & 0x000f000f;
        moved |= ((every_fourth | every_fourth >> 12) & 0xff) << 8 * byte;
    }
    return moved;
}

/* Interleaves one block of four rows, the first of which is `lane` of the panel. */
ALWAYS_INLINE void pack_block(weight_type type, const char *const rows[ROWS_AT_ONCE], size_t offset, size_t lane,
                              char *out)
{
    const block_layout layout = block_layout_of(type);
    char *lines = out + layout.factors * FACTORS_BYTES + 4 * lane;
    UNROLLED (r, ROWS_AT_ONCE) {
        UNROLLED (i, layout.factors)
            memcpy(out + i * FACTORS_BYTES + 2 * (lane + r), rows[r] + offset + layout.factor_offset + 2 * i, 2);
        if (layout.words == 1)
            memcpy(lines + 4 * r, rows[r] + offset, 4);
    }
    if (layout.words < WORDS_AT_ONCE)
        return;
    UNROLLED (piece, DIVIDE_UP(layout.words, WORDS_AT_ONCE)) {
        const size_t first = MIN_OF(piece * WORDS_AT_ONCE, layout.words - WORDS_AT_ONCE); /* the last may overlap */
        four_words words[WORDS_AT_ONCE];
        transpose(rows, offset + layout.word_offset + 4 * first, words);
        if (layout.has_fifth_bits && first == 0)
            words[0] = move_fifth_bits(words[0]);
        UNROLLED (i, WORDS_AT_ONCE)
            memcpy(lines + (first + i) * LINE_BYTES, &words[i], sizeof words[i]);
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

ALWAYS_INLINE void pack_panel(weight_type type, const char *source, size_t row_bytes, size_t row_count, char *out)
{
    const size_t block_bytes = interleaved_bytes(type) / PANEL_ROWS;
    const bool is_float = block_bytes <= sizeof(float);
    for (size_t lane = 0; lane < row_count; lane += ROWS_AT_ONCE) {
        /* Past the last row, repeat it: any finite weights do for results that are thrown away. */
        const char *rows[ROWS_AT_ONCE];
        UNROLLED (r, ROWS_AT_ONCE)
            rows[r] = source + MIN_OF(lane + r, row_count - 1) * row_bytes;
        const char *later = source + (lane + ROWS_AT_ONCE) * row_bytes;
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

void matrix_pack_panel(const matrix *m, size_t panel)
{
    const char *source = matrix_source_panel(m, panel);
    const size_t rows = MIN_OF(m->source->shape[1] - panel % m->panels * PANEL_ROWS, PANEL_ROWS);
    switch (m->source->type) {
#define PACK_AS(type, name)                                                                     \
    case type:                                                                                  \
        pack_panel(type, source, m->panel_bytes / PANEL_ROWS, rows, matrix_panel(m, 0, panel)); \
        break;
        EACH_FLOAT_TYPE(PACK_AS)
        EACH_QUANTIZED_TYPE(PACK_AS)
    default:
        break;
    }
}

static void restore_fifth_bits(char *word)
{
    uint32_t moved = 0, bits = 0;
    memcpy(&moved, word, sizeof moved);
    for (int i = 0; i < 32; i++)
        bits |= (moved >> (i % 4 * 8 + i / 4) & 1) << i;
    memcpy(word, &bits, sizeof bits);
}

void matrix_read_row(const matrix *m, size_t row, float *out)
{
    const weight_type type = m->source->type;
    const block_layout layout = block_layout_of(type);
    const weight_traits *traits = weight_traits_of(type);
    const size_t lane = row % PANEL_ROWS;
    const char *in = matrix_panel(m, 0, row / PANEL_ROWS);
    for (size_t column = 0; column < m->source->shape[0]; column += traits->block_weights) {
        _Alignas(uint32_t) char block[sizeof(block_q6_k)];
        for (size_t i = 0; i < layout.factors; i++, in += FACTORS_BYTES)
            memcpy(block + layout.factor_offset + 2 * i, in + 2 * lane, 2);
        for (size_t i = 0; i < layout.words; i++, in += LINE_BYTES)
            memcpy(block + layout.word_offset + 4 * i, in + 4 * lane, 4);
        if (layout.has_fifth_bits)
            restore_fifth_bits(block + layout.word_offset);
        traits->decode(block, out + column);
    }
}
