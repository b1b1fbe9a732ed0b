/* Bias, activation and residual: what turns a panel's sums into outputs. The elementwise op shares it. */
#pragma once

#define LOG2_E 1.44269504F

enum { MOST_POWERS = 4 };

/* 2^x to 3e-7, for x up to 126. Below -64 it is exactly 0, which also keeps slow denormals out of later products.
 * The vectors advance together, since each is a longer chain of steps than a processor looks past. */
ALWAYS_INLINE void powers_of_two(floats *x, size_t count)
{
    static const float series[] = {1.32764720e-3F, 9.67554133e-3F, 5.55071327e-2F,
                                   0.240221197F,   0.693146967F,   1.00000007F};
    floats shifted[MOST_POWERS], fraction[MOST_POWERS], power[MOST_POWERS];
    UNROLLED (i, count) {
        shifted[i] = x[i] + ROUNDING_MAGIC;
        fraction[i] = x[i] - (shifted[i] - ROUNDING_MAGIC);
        power[i] = all_floats(series[0]);
        IN_REGISTER(fraction[i]);
    }
    UNROLLED (term, COUNT_OF(series) - 1) {
        UNROLLED (i, count) {
            power[i] = float_multiply_add(power[i], fraction[i], all_floats(series[term + 1]));
            IN_REGISTER(power[i]);
        }
    }
    UNROLLED (i, count)
        x[i] = (floats)((ints)((words)power[i] + ((words)shifted[i] << 23)) & (x[i] > -64.0F));
}

ALWAYS_INLINE floats power_of_two(floats x)
{
    powers_of_two(&x, 1);
    return x;
}

/* x / (1 + e^-gate) */
ALWAYS_INLINE floats times_sigmoid(floats x, floats gate)
{
    return x / (1 + power_of_two(float_min(gate * -LOG2_E, all_floats(100))));
}

/* x times the normal distribution's share below x. Its tail is from Abramowitz and Stegun's 7.1.26, good to 2e-7. */
ALWAYS_INLINE floats gelu_erf(floats x)
{
    static const float series[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    const floats size = (floats)((ints)x & INT32_MAX), t = 1 / (1 + 0.3275911F * 0.70710678F * size);
    floats tail = all_floats(series[0]);
    UNROLLED (i, COUNT_OF(series) - 1)
        tail = float_multiply_add(tail, t, all_floats(series[i + 1]));
    return 0.5F * (x + size - size * t * tail * power_of_two(-0.5F * LOG2_E * x * x));
}

/* Near 0 by its series, as a cap multiplies the error by its limit. */
ALWAYS_INLINE floats hyperbolic_tangent(floats x)
{
    const floats square = x * x;
    const floats near = x + x * square * (-1.0F / 3 + square * (2.0F / 15 - square * (17.0F / 315)));
    return choose(square < 0.03F, near, times_sigmoid(all_floats(2), 2 * x) - 1);
}

/* The order of float_min's and float_max's arguments keeps a NaN. */
ALWAYS_INLINE floats activate(activation kind, float limit, floats x, floats y)
{
    switch (kind) {
    case ACTIVATION_SWIGLU:
        return times_sigmoid(x, x) * y;
    case ACTIVATION_GELU:
    case ACTIVATION_GEGLU: /* (1 + tanh z) / 2 is the sigmoid of 2z */
        x = times_sigmoid(x, 2 * 0.7978845608F * (x + 0.044715F * x * x * x));
        return kind == ACTIVATION_GEGLU ? x * y : x;
    case ACTIVATION_GELU_ERF:
        return gelu_erf(x);
    case ACTIVATION_TANH:
        return hyperbolic_tangent(x);
    case ACTIVATION_CLAMPED_SWIGLU:
        x = float_min(all_floats(limit), x);
        y = float_max(all_floats(-limit), float_min(all_floats(limit), y));
        return times_sigmoid(x, CLAMPED_SWIGLU_SLOPE * x) * (y + 1);
    case ACTIVATION_SOFT_CAP:
        return choose(x == x, limit * hyperbolic_tangent(x * (1 / limit)), x); // NOLINT(misc-redundant-expression)
    case ACTIVATION_GLU:
        return times_sigmoid(y, x);
    case ACTIVATION_PRODUCT:
        return x * y;
    default:
        return x;
    }
}

ALWAYS_INLINE void finish_as(activation kind, const epilogue *shared_job)
{
    const epilogue job = *shared_job;
    float bias[2][PANEL_ROWS] = {0};
    UNROLLED (i, 2) {
        if (job.bias[i])
            memcpy(bias[i], job.bias[i], job.columns * sizeof(float));
    }
    for (size_t t = 0; t < job.tokens; t++) {
        if (t + EPILOGUE_LEAD_TOKENS < job.tokens)
            prefetch_for_writing(epilogue_row(&job, t + EPILOGUE_LEAD_TOKENS), PANEL_ROWS * sizeof(float));
        float *row = epilogue_row(&job, t), partial[PANEL_ROWS];
        float *out = row;
        if (job.columns < PANEL_ROWS)
            out = memcpy(memset(partial, 0, sizeof partial), row, job.columns * sizeof(float));
        UNROLLED (v, PANEL_VECTORS) {
            const size_t at = v * LANES;
            floats x = load_floats(job.sums[0] + t * PANEL_ROWS + at) + load_floats(bias[0] + at);
            const floats y = activation_is_gated(kind)
                                 ? load_floats(job.sums[1] + t * PANEL_ROWS + at) + load_floats(bias[1] + at)
                                 : x;
            x = activate(kind, job.limit, x, y);
            if (job.weights)
                x *= job.weights[t];
            store_floats(out + at, job.accumulate ? load_floats(out + at) + x : x);
        }
        if (out != row)
            memcpy(row, partial, job.columns * sizeof(float));
    }
}

ALWAYS_INLINE floats load_some(const float *address, size_t count)
{
    if (count == LANES)
        return load_floats(address);
    floats loaded = {0};
    memcpy(&loaded, address, count * sizeof *address);
    return loaded;
}

/* The last numbers take the same instructions as the others, through a padded copy. */
ALWAYS_INLINE void elementwise_as(activation kind, elementwise_op e, const float *x, size_t x_width, const float *y,
                                  size_t width, float *out)
{
    for (size_t i = 0; i < width; i += LANES) {
        const size_t count = MIN_OF(width - i, LANES);
        const floats first = x_width == 1 ? all_floats(*x) : load_some(x + i, count);
        floats result =
            e.scale * activate(kind, e.limit, first, activation_is_gated(kind) ? load_some(y + i, count) : first);
        if (e.accumulate)
            result += load_some(out + i, count);
        if (count == LANES)
            store_floats(out + i, result);
        else
            memcpy(out + i, &result, count * sizeof *out);
    }
}

// clang-format off
#define EACH_ACTIVATION(X)                                                                                \
    X(ACTIVATION_NONE) X(ACTIVATION_GELU) X(ACTIVATION_SWIGLU) X(ACTIVATION_GEGLU) X(ACTIVATION_GELU_ERF) \
    X(ACTIVATION_TANH) X(ACTIVATION_CLAMPED_SWIGLU) X(ACTIVATION_SOFT_CAP) X(ACTIVATION_GLU) X(ACTIVATION_PRODUCT)
#define FINISH_AS(kind) case kind: finish_as(kind, job); break;
#define ELEMENTWISE_AS(kind) case kind: elementwise_as(kind, *e, x, x_width, y, width, out); break;
// clang-format on

static void finish(const epilogue *job)
{
    switch (job->activation) {
        EACH_ACTIVATION(FINISH_AS)
    case ACTIVATION_COUNT:
        break;
    }
}

static void elementwise(const elementwise_op *e, const float *x, size_t x_width, const float *y, size_t width,
                        float *out)
{
    switch (e->activation) {
        EACH_ACTIVATION(ELEMENTWISE_AS)
    case ACTIVATION_COUNT:
        break;
    }
}
