/* Matches a checkpoint's tensors to the GGUF file's, and checks each against config.json. */
#pragma once

#include "weights/quantize_mix.h"
#include "weights/safetensors.h"

/* From `first` on, the source has `groups` groups of `members` blocks. The target takes one from each group in turn. */
typedef struct {
    size_t first, block, groups, members;
} dealing;

/* Of rows or columns that end with the value heads', which have either one each or a whole value. */
dealing deal_value_heads(const source_config *config, size_t count);

/* A matrix of the source and what becomes of it. A vector counts as one column. A stack of experts is one piece for
 * each. */
typedef struct {
    const safetensor *source;
    const char *data;        /* within the source */
    const safetensor *gains; /* of the norm whose output the matrix reads, or NULL */
    const char *exponents;   /* if not NULL, these and the nibbles in `data` are the blocks of MXFP4 */
    size_t rows, columns;
    size_t rows_skipped; /* in the source, after each row */
    weight_type type;
    bool transposed;    /* the source is [columns][rows] */
    bool norms_add_one; /* to this if it is a vector, and to `gains` */
    size_t paired_head; /* if not 0, the two halves of each run of this many rows are interleaved */
    bool negated_exp;
    dealing dealt_rows, dealt_columns; /* {0} leaves them in order */
    size_t padding;                    /* zero bytes that follow */
} convert_piece;

typedef struct {
    convert_piece *pieces; /* in the file's order; the caller frees them, after a failure too */
    size_t count, capacity;
    weight_type matrix_type; /* of the layers' matrices in the source */
} convert_plan;

/* Whether the checkpoint has a whole one that fits the model. Fine-tuned and pruned ones may have a part of one. */
bool convert_plan_finds_prediction_head(const source_config *config, const safetensors *sources);

/* Adds every tensor to `writer` and its pieces to an empty `plan`, which points into `sources`. */
burro_status convert_plan_tensors(const source_config *config, const safetensors *sources, quantize_mix mix,
                                  gguf_writer *writer, convert_plan *plan, burro_error *err);
