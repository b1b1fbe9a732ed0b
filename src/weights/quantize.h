/* Encodes weights. The result is the same on every CPU. */
#pragma once

#include <stdbool.h>

#include "weights/types.h"

/* Turns `count` aligned weights of F32, F16 or BF16 into whole blocks of `type`: F32, F16, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K
 * or Q6_K. Every type but F32 has fp16 fields, so it gives false for a weight that is not a finite fp16 number. */
bool quantize(weight_type source_type, const void *source, size_t count, weight_type type, void *blocks);
