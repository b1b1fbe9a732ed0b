/* Encodes weights. The result is the same on every CPU. */
#pragma once

#include <stdbool.h>

#include "weights/types.h"

typedef struct {
    weight_type type; /* F32, F16 or BF16 */
    const void *data; /* aligned to the type */
    size_t rows, columns;
    const float *importance; /* for each column, what a squared error in it costs; NULL if all cost the same */
} float_matrix;

/* Turns rows into whole blocks of `type`: F32, F16, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K or Q6_K. Every type but F32 has fp16
 * fields, so it gives false for a weight that is not a finite fp16 number. */
bool quantize(const float_matrix *source, weight_type type, void *blocks);

/* Turns the gains of a norm, in place, into the importance of each column of a matrix that reads the norm's output. */
void quantize_importance_from_gains(float *gains, size_t count);
