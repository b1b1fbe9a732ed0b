/* Feeds the search, and packs what it finds into the layouts that types.h describes. */
#include "weights/quantize.h"

#include <assert.h>
#include <math.h>

#include "base/compiler.h"
#include "base/half.h"
#include "weights/quantize_search.h"

enum { TILE_WEIGHTS = SEARCH_LANES * SEARCH_MAX_GROUP, FP16_MOST_UNITS = 2047 };

static uint16_t own_scale(const fitted_grids *fit, size_t group)
{
    return fp16_from_float(fit->scale[group] * fit->scale_unit[group]);
}

static void pack_five_bits(const uint8_t *restrict levels, uint8_t *restrict q, uint8_t *restrict high)
{
    for (int i = 0; i < 16; i++)
        q[i] = (uint8_t)((levels[i] & 15) | levels[i + 16] << 4);
    for (size_t i = 0; i < 4; i++) {
        uint64_t eight = 0;
        memcpy(&eight, levels + 8 * i, sizeof eight);
        /* The product gathers bit 0 of each byte in its top byte. */
        high[i] = (uint8_t)((eight >> 4 & 0x0101010101010101) * 0x0102040810204080 >> 56);
    }
}

/* Each of these fills one block from the groups that start at `group`, whose levels are at `levels`. */
static void pack_q5_0(const fitted_grids *fit, size_t group, const uint8_t *restrict levels, void *restrict block)
{
    block_q5_0 *b = block;
    b->d = own_scale(fit, group);
    pack_five_bits(levels, b->q, b->high);
}

static void pack_q5_1(const fitted_grids *fit, size_t group, const uint8_t *restrict levels, void *restrict block)
{
    block_q5_1 *b = block;
    b->d = own_scale(fit, group);
    b->m = fp16_from_float(fit->offset[group] * fit->offset_unit[group]);
    pack_five_bits(levels, b->q, b->high);
}

static void pack_q8_0(const fitted_grids *fit, size_t group, const uint8_t *restrict levels, void *restrict block)
{
    block_q8_0 *b = block;
    b->d = own_scale(fit, group);
    for (int i = 0; i < 32; i++)
        b->q[i] = (int8_t)(levels[i] - 127);
}

static void pack_k_groups(const fitted_grids *fit, size_t group, const uint8_t *restrict levels,
                          uint8_t *restrict packed, uint8_t *restrict q)
{
    const float *scales = fit->scale + group, *offsets = fit->offset + group;
    for (int g = 0; g < 4; g++) {
        const int upper_scale = (int)scales[g + 4], upper_minimum = (int)-offsets[g + 4];
        packed[g] = (uint8_t)((int)scales[g] | upper_scale >> 4 << 6);
        packed[g + 4] = (uint8_t)((int)-offsets[g] | upper_minimum >> 4 << 6);
        packed[g + 8] = (uint8_t)((upper_scale & 15) | upper_minimum << 4);
        for (int i = 0; i < 32; i++)
            q[32 * g + i] = (uint8_t)((levels[64 * g + i] & 15) | levels[64 * g + 32 + i] << 4);
    }
}

static void pack_q4_k(const fitted_grids *fit, size_t group, const uint8_t *restrict levels, void *restrict block)
{
    block_q4_k *b = block;
    b->d = fp16_from_float(fit->scale_unit[group]);
    b->dmin = fp16_from_float(fit->offset_unit[group]);
    pack_k_groups(fit, group, levels, b->scales, b->q);
}

static void pack_q5_k(const fitted_grids *fit, size_t group, const uint8_t *restrict levels, void *restrict block)
{
    block_q5_k *b = block;
    b->d = fp16_from_float(fit->scale_unit[group]);
    b->dmin = fp16_from_float(fit->offset_unit[group]);
    pack_k_groups(fit, group, levels, b->scales, b->q);
    memset(b->high, 0, sizeof b->high);
    for (int g = 0; g < 8; g++) {
        for (int i = 0; i < 32; i++)
            b->high[i] |= (uint8_t)(levels[32 * g + i] >> 4 << g);
    }
}

static void pack_q6_k(const fitted_grids *fit, size_t group, const uint8_t *restrict levels, void *restrict block)
{
    block_q6_k *b = block;
    b->d = fp16_from_float(fit->scale_unit[group]);
    for (size_t g = 0; g < 16; g++)
        b->scales[g] = (int8_t)fit->scale[group + g];
    for (size_t half = 0; half < 2; half++) {
        const uint8_t *own = levels + 128 * half;
        for (size_t i = 0; i < 64; i++)
            b->low[64 * half + i] = (uint8_t)((own[i] & 15) | own[i + 64] << 4);
        for (size_t i = 0; i < 32; i++)
            b->high[32 * half + i] =
                (uint8_t)(own[i] >> 4 | own[i + 32] >> 4 << 2 | own[i + 64] >> 4 << 4 | own[i + 96] >> 4 << 6);
    }
}

typedef struct {
    void (*pack)(const fitted_grids *fit, size_t group, const uint8_t *levels, void *block);
    grid_format format;
} encoder;

/* Q8_0 leaves out -128, which kernels that move a weight's sign to the activation cannot take. */
static const encoder encoders[] = {
    [TYPE_Q5_0] = {pack_q5_0, {32, 1, -16, 15, FP16_MOST_UNITS, OFFSET_NONE, -1.25F, 0.25F, 0, 9, 1, 0}},
    [TYPE_Q5_1] = {pack_q5_1, {32, 1, 0, 31, FP16_MOST_UNITS, OFFSET_ANY, -1, 0.5F, 0.3F, 5, 3, 1}},
    [TYPE_Q8_0] = {pack_q8_0, {32, 1, -127, 127, FP16_MOST_UNITS, OFFSET_NONE, -2, 1, 0, 3, 1, 0}},
    [TYPE_Q4_K] = {pack_q4_k, {32, 8, 0, 15, 63, OFFSET_NEGATIVE, -0.6F, 0.3F, 0.2F, 6, 4, 1}},
    [TYPE_Q5_K] = {pack_q5_k, {32, 8, 0, 31, 63, OFFSET_NEGATIVE, -1.2F, 0.55F, 0.25F, 5, 4, 1}},
    [TYPE_Q6_K] = {pack_q6_k, {16, 16, -32, 31, 127, OFFSET_NONE, -4.2F, 0.3F, 0, 17, 1, 0}},
};

/* Widens a whole tile, and says whether fp16 could hold all of it. */
static bool widen_tile(weight_type type, const void *restrict source, float *restrict out)
{
    const uint16_t *halves = source;
    if (type == TYPE_F32) {
        memcpy(out, source, TILE_WEIGHTS * sizeof *out);
    } else if (type == TYPE_BF16) {
        for (size_t i = 0; i < TILE_WEIGHTS; i++)
            out[i] = bf16_to_float(halves[i]);
    } else {
        for (size_t i = 0; i < TILE_WEIGHTS; i++)
            out[i] = fp16_to_float(halves[i]);
    }
    int32_t outside = 0;
    for (size_t i = 0; i < TILE_WEIGHTS; i++)
        outside |= (int32_t)(float_to_bits(out[i]) & 0x7fffffff) > (int32_t)float_to_bits(65504);
    return !outside;
}

static void encode_tile(const float *weights, const float *importance, size_t count, weight_type type, char *blocks)
{
    if (type == TYPE_F32) {
        memcpy(blocks, weights, count * sizeof *weights);
        return;
    }
    if (type == TYPE_F16) {
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)blocks)[i] = fp16_from_float(weights[i]);
        return;
    }
    assert(type < COUNT_OF(encoders) && encoders[type].pack);
    const encoder *chosen = &encoders[type];
    const weight_traits *traits = weight_traits_of(type);
    const size_t group_weights = chosen->format.group_weights;
    for (size_t done = 0; done < count;) {
        fitted_grids fit;
        quantize_search(&chosen->format, weights + done, importance + done, &fit);
        for (size_t group = 0; group < SEARCH_LANES && done < count; group += chosen->format.groups_per_unit) {
            chosen->pack(&fit, group, fit.levels + group * group_weights, blocks);
            blocks += traits->block_bytes;
            done += traits->block_weights;
        }
    }
}

static void repeat_importance(const float_matrix *source, size_t first_weight, float *out)
{
    for (size_t done = 0, column = first_weight % source->columns; done < TILE_WEIGHTS; column = 0) {
        const size_t size = MIN_OF(TILE_WEIGHTS - done, source->columns - column);
        memcpy(out + done, source->importance + column, size * sizeof *out);
        done += size;
    }
}

bool quantize(const float_matrix *source, weight_type type, void *blocks)
{
    const size_t count = source->rows * source->columns;
    float importance[TILE_WEIGHTS];
    for (size_t i = 0; i < TILE_WEIGHTS; i++)
        importance[i] = 1;
    for (size_t done = 0; done < count; done += TILE_WEIGHTS) {
        const size_t size = MIN_OF(TILE_WEIGHTS, count - done);
        const void *tile = (const char *)source->data + weights_bytes(source->type, done);
        float padded[TILE_WEIGHTS], weights[TILE_WEIGHTS];
        if (size < TILE_WEIGHTS) {
            memset(padded, 0, sizeof padded);
            tile = memcpy(padded, tile, weights_bytes(source->type, size));
        }
        if (!widen_tile(source->type, tile, weights) && type != TYPE_F32)
            return false;
        if (source->importance)
            repeat_importance(source, done, importance);
        encode_tile(weights, importance, size, type, (char *)blocks + weights_bytes(type, done));
    }
    return true;
}

/* A column's error reaches the output multiplied by its gain. The gains say nothing of how large the inputs are before
 * the norm, so half of all importance is shared evenly. */
void quantize_importance_from_gains(float *gains, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += (double)gains[i] * gains[i];
    const bool usable = total > 0 && isfinite(total);
    for (size_t i = 0; i < count; i++)
        gains[i] = usable ? (float)(1 + (double)gains[i] * gains[i] * (double)count / total) : 1;
}
