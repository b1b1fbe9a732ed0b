#include "weights/quantize_search.h"

#include <math.h>

#include "base/compiler.h"
#include "base/half.h"
#include "weights/vector_clones.h"

/* Loops over lanes are what the compiler turns into vector instructions. No sum crosses lanes, so their width cannot
 * change a result. */
typedef float lanes[SEARCH_LANES];

typedef struct {
    _Alignas(64) lanes weights[SEARCH_MAX_GROUP];
    lanes importance[SEARCH_MAX_GROUP];
    lanes start, span; /* of the weights; without an offset, 0 and the weight farthest from it */
    lanes least_error;
} search;

typedef struct {
    lanes scale, inverse, offset;
} grids;

ALWAYS_INLINE float clamp(float value, float lowest, float highest)
{
    const float above = value > lowest ? value : lowest;
    return above < highest ? above : highest;
}

/* For values below 2^22: beside this constant a float has no places left for a fraction. */
ALWAYS_INLINE float nearest(float value)
{
    return value + 0x1.8p23F - 0x1.8p23F;
}

/* Huge for 0, where any level will do. The addend is lost in every other scale. */
ALWAYS_INLINE float reciprocal(float scale)
{
    return 1 / (scale + 0x1p-60F);
}

ALWAYS_INLINE void load_groups(const grid_format *format, const float *weights, const float *importance,
                               search *restrict s)
{
    const size_t size = format->group_weights;
    lanes least, most;
    for (size_t g = 0; g < SEARCH_LANES; g++) {
        least[g] = most[g] = weights[g * size];
        for (size_t i = 0; i < size; i++) {
            s->weights[i][g] = weights[g * size + i];
            s->importance[i][g] = importance[g * size + i];
        }
    }
    for (size_t i = 0; i < size; i++) {
        for (size_t g = 0; g < SEARCH_LANES; g++) {
            const float weight = s->weights[i][g];
            least[g] = MIN_OF(least[g], weight);
            most[g] = MAX_OF(most[g], weight);
        }
    }
    for (size_t g = 0; g < SEARCH_LANES; g++) {
        s->start[g] = format->offset == OFFSET_NONE ? 0 : format->offset == OFFSET_ANY ? least[g] : MIN_OF(least[g], 0);
        s->span[g] = format->offset != OFFSET_NONE ? most[g] - s->start[g] : most[g] > -least[g] ? most[g] : least[g];
        s->least_error[g] = INFINITY;
    }
}

/* The levels that a span covers. Without an offset, the farthest weight goes to the negative end, which is longer. */
ALWAYS_INLINE float levels_spanned(const grid_format *format, float stretch)
{
    return format->offset == OFFSET_NONE ? format->lowest - stretch : format->highest + stretch;
}

/* Gives each run of groups the unit that just reaches the largest of their `values` times `factor`. */
ALWAYS_INLINE void choose_units(const grid_format *format, const float *values, float factor, float *units)
{
    for (size_t first = 0; first < SEARCH_LANES; first += format->groups_per_unit) {
        float largest = 0;
        for (size_t g = first; g < first + format->groups_per_unit; g++)
            largest = MAX_OF(largest, fabsf(values[g] * factor));
        float unit = clamp(largest / format->most_units, 0x1p-24F, 65504);
        if (format->groups_per_unit == 1) { /* the next power of two */
            unit = MIN_OF(32, float_from_bits((float_to_bits(unit) + 0x7fffff) & 0x7f800000));
        } else {
            const uint16_t half = fp16_from_float(unit);
            unit = fp16_to_float(half + (fp16_to_float(half) < unit));
        }
        for (size_t g = first; g < first + format->groups_per_unit; g++)
            units[g] = unit;
    }
}

ALWAYS_INLINE float offset_in_units(const grid_format *format, float offset, float unit)
{
    return nearest(
        clamp(offset / unit, -format->most_units, format->most_units * (float)(format->offset == OFFSET_ANY)));
}

ALWAYS_INLINE grids grids_of(const float *scale_units, const float *offset_units, const fitted_grids *fit)
{
    grids out;
    for (size_t g = 0; g < SEARCH_LANES; g++) {
        out.scale[g] = scale_units[g] * fit->scale_unit[g];
        out.inverse[g] = reciprocal(out.scale[g]);
        out.offset[g] = offset_units[g] * fit->offset_unit[g];
    }
    return out;
}

ALWAYS_INLINE float level_of(const grid_format *format, float above_offset, float inverse_scale)
{
    return nearest(clamp(above_offset * inverse_scale, format->lowest, format->highest));
}

/* Measures the grids that have the given numbers of units, and keeps each that is the best so far. */
ALWAYS_INLINE void try_grids(const grid_format *format, const float *scale_units, const float *offset_units,
                             search *restrict s, fitted_grids *restrict fit)
{
    const grids trial = grids_of(scale_units, offset_units, fit);
    lanes error = {0};
    for (size_t i = 0; i < format->group_weights; i++) {
        for (size_t g = 0; g < SEARCH_LANES; g++) {
            const float weight = s->weights[i][g] - trial.offset[g];
            const float miss = level_of(format, weight, trial.inverse[g]) * trial.scale[g] - weight;
            error[g] += s->importance[i][g] * miss * miss;
        }
    }
    for (size_t g = 0; g < SEARCH_LANES; g++) {
        const float least = s->least_error[g], old_scale = fit->scale[g], old_offset = fit->offset[g];
        const float new_scale = scale_units[g], new_offset = offset_units[g];
        fit->scale[g] = error[g] < least ? new_scale : old_scale;
        fit->offset[g] = error[g] < least ? new_offset : old_offset;
        s->least_error[g] = MIN_OF(error[g], least);
    }
}

/* `extra_units` is added to each scale before it is rounded. */
ALWAYS_INLINE void try_stretch(const grid_format *format, float stretch, float extra_units, search *restrict s,
                               fitted_grids *restrict fit)
{
    const float levels = levels_spanned(format, stretch), most = format->most_units;
    lanes scale_units, offset_units = {0};
    for (size_t g = 0; g < SEARCH_LANES; g++)
        scale_units[g] = nearest(clamp(
            s->span[g] / (levels * fit->scale_unit[g]) + copysignf(extra_units, s->span[g] * levels), -most, most));
    for (int k = 0; k < format->shifts; k++) {
        const float middle = format->highest / 2 + ((float)k - (float)(format->shifts - 1) / 2) * format->shift_step;
        if (format->offset != OFFSET_NONE) {
            for (size_t g = 0; g < SEARCH_LANES; g++) {
                const float offset = s->start[g] + s->span[g] / 2 - middle * scale_units[g] * fit->scale_unit[g];
                offset_units[g] = offset_in_units(format, offset, fit->offset_unit[g]);
            }
        }
        try_grids(format, scale_units, offset_units, s, fit);
    }
}

/* Keeps the best grid's levels, finds the line through them by least squares, and tries the grids on both sides of it.
 */
ALWAYS_INLINE void try_refit(const grid_format *format, search *restrict s, fitted_grids *restrict fit)
{
    const grids best = grids_of(fit->scale, fit->offset, fit);
    lanes total = {0}, levels = {0}, squares = {0}, weights = {0}, products = {0};
    for (size_t i = 0; i < format->group_weights; i++) {
        for (size_t g = 0; g < SEARCH_LANES; g++) {
            const float weight = s->weights[i][g], importance = s->importance[i][g];
            const float level = level_of(format, weight - best.offset[g], best.inverse[g]);
            total[g] += importance;
            levels[g] += importance * level;
            squares[g] += importance * level * level;
            weights[g] += importance * weight;
            products[g] += importance * level * weight;
        }
    }
    lanes slope, mean_level, mean_weight;
    const float most_offset = format->offset == OFFSET_ANY ? INFINITY : 0;
    for (size_t g = 0; g < SEARCH_LANES; g++) {
        mean_level[g] = levels[g] / total[g];
        mean_weight[g] = weights[g] / total[g];
        const float free_slope =
            (products[g] - mean_level[g] * weights[g]) * reciprocal(squares[g] - mean_level[g] * levels[g]);
        const float offset = clamp(mean_weight[g] - free_slope * mean_level[g], -INFINITY, most_offset);
        slope[g] = (products[g] - offset * levels[g]) * reciprocal(squares[g]);
    }
    for (int side = 0; side < 2; side++) {
        lanes scale_units, offset_units;
        for (size_t g = 0; g < SEARCH_LANES; g++) {
            const float unit = fit->scale_unit[g];
            scale_units[g] = nearest(clamp(slope[g] / unit + (float)side - 0.5F, 0, format->most_units));
            offset_units[g] =
                offset_in_units(format, mean_weight[g] - mean_level[g] * scale_units[g] * unit, fit->offset_unit[g]);
        }
        try_grids(format, scale_units, offset_units, s, fit);
    }
}

ALWAYS_INLINE void store_levels(const grid_format *format, const search *restrict s, fitted_grids *restrict fit)
{
    const size_t size = format->group_weights;
    const grids best = grids_of(fit->scale, fit->offset, fit);
    for (size_t i = 0; i < size; i++) {
        int32_t levels[SEARCH_LANES];
        for (size_t g = 0; g < SEARCH_LANES; g++)
            levels[g] =
                (int32_t)(level_of(format, s->weights[i][g] - best.offset[g], best.inverse[g]) - format->lowest);
        for (size_t g = 0; g < SEARCH_LANES; g++)
            fit->levels[g * size + i] = (uint8_t)levels[g];
    }
}

VECTOR_CLONES void quantize_search(const grid_format *format, const float *weights, const float *importance,
                                   fitted_grids *fit)
{
    search s;
    *fit = (fitted_grids){0};
    load_groups(format, weights, importance, &s);
    /* The units leave room for the coarsest trial, and for an offset of one step where the weights start at 0. */
    const float coarsest = levels_spanned(format, format->first_stretch);
    lanes reach;
    for (size_t g = 0; g < SEARCH_LANES; g++)
        reach[g] = MAX_OF(fabsf(s.start[g]), s.span[g] / format->highest);
    choose_units(format, s.span, 1 / coarsest, fit->scale_unit);
    choose_units(format, reach, levels_spanned(format, 0) / coarsest, fit->offset_unit);
    for (int k = 0; k < format->stretches; k++)
        try_stretch(format, format->first_stretch + (float)k * format->stretch_step, 0, &s, fit);
    /* A group much smaller than its neighbours has a scale of so few units that every trial may have rounded it down.
     */
    if (format->groups_per_unit > 1)
        try_stretch(format, 0, 0.5F, &s, fit);
    for (int k = 0; k < format->refits; k++)
        try_refit(format, &s, fit);
    store_levels(format, &s, fit);
}
