/* The search for each group's grid, which all quantised types share.
 *
 * A group's weights become `scale * level + offset`. In every type the scale and the offset can only be whole multiples
 * of a unit: the fp16 `d` and `dmin` of a K block, or the last place of an fp16 number. So instead of fitting real
 * numbers and rounding them afterwards, the search tries only grids that can be stored, and keeps the one whose true
 * error is least. It works on many groups at once, one in each vector lane. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { SEARCH_LANES = 16, SEARCH_MAX_GROUP = 32 };

typedef enum { OFFSET_NONE, OFFSET_ANY, OFFSET_NEGATIVE } offset_kind;

typedef struct {
    size_t group_weights;
    size_t groups_per_unit; /* 1: the scale and the offset are fp16 numbers of their own */
    float lowest, highest;  /* levels */
    float most_units;       /* in a scale or an offset */
    offset_kind offset;
    /* The trials. A stretch of 1 makes the grid so fine that the weights span one level more than it has; a shift moves
     * the grid by that share of a level. Shifts lie evenly around 0. */
    float first_stretch, stretch_step, shift_step;
    int stretches, shifts;
    int refits; /* rounds of least squares that follow; only with an offset */
} grid_format;

typedef struct {
    float scale_unit[SEARCH_LANES], offset_unit[SEARCH_LANES]; /* fp16 numbers */
    float scale[SEARCH_LANES], offset[SEARCH_LANES];           /* whole numbers of units */
    uint8_t levels[SEARCH_LANES * SEARCH_MAX_GROUP];           /* above the lowest, in the weights' order */
} fitted_grids;

/* `weights` holds SEARCH_LANES groups, each weight within the range of fp16. Each squared error is multiplied by the
 * `importance` of its weight. */
void quantize_search(const grid_format *format, const float *weights, const float *importance, fitted_grids *fit);
