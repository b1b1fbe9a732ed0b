/* check_attention DRIVER TIER PATTERN: runs the cases whose names match on a GPU driver's first device, or on "cpu",
 * and compares each row with the reference's. They have what serving brings and check_kernels lacks: steps that mix
 * prompts with single tokens, deep contexts, a last layer, pages that hold NaNs from an earlier use, and devices of any
 * size.
 */
#include <fnmatch.h>
#include <math.h>

#include "base/half.h"
#include "base/memory.h"
#include "base/random.h"
#include "first_device.h"

enum { VOCABULARY = 61, NAN_TOKEN = VOCABULARY, SEQUENCES = 4, LAYERS = 2, ROOM_TOKENS = 256 };
static const double TOLERANCE = 2e-5; /* of a row's squared error; keys and values are stored in 16 bits */
static const double BYTES_TOLERANCE = 2e-3;
static const double OUTLIER_TOLERANCE = 1e-4; /* a number 280 times the others takes half of a 16-bit integer's bits */

typedef struct {
    const char *name;
    size_t heads, kv_heads, head_size;
    size_t depth;           /* of the first sequence; the others are shorter */
    uint32_t compute_units; /* many make for splits, and for a workgroup for each head */
    rope_style rope;
    size_t turned, window;
    norm_kind norm;
    bool selects_after; /* as in any layer but the last */
    bool has_huge_queries;
    bool is_flat;     /* all numbers alike, so that integer sums are as large as they get */
    bool has_outlier; /* in each key, as the biases of Qwen2 make */
    bool has_options; /* sinks, a gate and a cap */
    size_t latent_size;
    kv_type kv_type;
} attention_case;

static const attention_case cases[] = {
    {"64-small-device", 8, 2, 64, 150, 1, ROPE_ADJACENT, .turned = 64, .selects_after = true},
    {"64-large-device", 6, 2, 64, 60, 132, ROPE_HALVES, .turned = 64, .norm = NORM_RMS},
    {"64-deep", 7, 1, 64, 2500, 132, ROPE_HALVES, .turned = 64},
    {"64-window", 4, 2, 48, 700, 132, ROPE_HALVES, .turned = 16, .window = 37, .norm = NORM_LAYER,
     .selects_after = true},
    {"64-wide-window", 4, 1, 32, 1500, 16, ROPE_ADJACENT, .turned = 20, .window = 600},
    {"64-window-of-one", 2, 1, 16, 63, 8, .window = 1},
    {"64-ungrouped", 3, 3, 20, 639, 40, .norm = NORM_LAYER},
    {"64-large-group", 150, 1, 8, 70, 8, ROPE_ADJACENT, .turned = 8},
    {"64-odd", 4, 2, 13, 600, 132, ROPE_HALVES, .turned = 10, .norm = NORM_LAYER},
    {"64-huge-queries", 4, 1, 64, 200, 8, .has_huge_queries = true},
    {"128-usual", 8, 2, 128, 100, 132, ROPE_HALVES, .turned = 128, .norm = NORM_RMS, .selects_after = true},
    {"128-deep", 4, 1, 128, 1100, 64, ROPE_ADJACENT, .turned = 128},
    {"128-padded", 2, 2, 80, 520, 8, ROPE_HALVES, .turned = 32, .window = 300},
    {"256-usual", 4, 2, 256, 520, 64, ROPE_HALVES, .turned = 256, .norm = NORM_RMS},
    {"256-padded", 2, 1, 136, 40, 1, ROPE_ADJACENT, .turned = 64},
    {"range-flat", 4, 1, 128, 600, 8, .is_flat = true},
    {"range-outlier", 4, 1, 128, 300, 8, .has_outlier = true},
    {"options-64", 8, 1, 64, 700, 132, ROPE_HALVES, .turned = 64, .has_options = true},
    {"options-odd", 2, 1, 259, 130, 132, ROPE_HALVES, .turned = 64, .window = 100, .has_options = true},
    {"options-bytes", 4, 2, 80, 600, 64, ROPE_HALVES, .turned = 32, .norm = NORM_RMS, .kv_type = KV_Q8},
    {"options-latent", 20, 1, 48, 520, 132, ROPE_ADJACENT, .turned = 16, .norm = NORM_RMS, .has_options = true,
     .latent_size = 32},
    {"options-latent-deep", 36, 1, 48, 140, 4, ROPE_HALVES, .turned = 16, .has_options = true, .latent_size = 32},
    {"options-latent-bytes", 2, 1, 576, 130, 132, ROPE_HALVES, .turned = 64, .latent_size = 512, .kv_type = KV_Q8},
    {"512-usual", 2, 1, 512, 520, 64, ROPE_HALVES, .turned = 512, .norm = NORM_RMS},
};

/* Tokens, and outputs among them, for each sequence. */
static const size_t steps[][SEQUENCES][2] = {
    {{1, 1}},
    {{1, 1}, {1, 1}, {1, 1}, {1, 1}},
    {{1, 1}, {45, 45}, {3, 3}, {70, 20}},
    {{40, 40}},
    {{1, 1}, {1, 0}, {0, 0}, {1, 1}},
    {{9, 1}, {1, 1}, {2, 0}, {17, 17}},
    {{1, 1}, {1, 1}, {1, 1}, {1, 1}},
};

static float draw(uint64_t *draws)
{
    return (float)(int16_t)random_at(1, (*draws)++) / 32768;
}

static norm draw_norm(const attention_case *c, program *p, uint64_t *draws)
{
    float *numbers = arena_allocate(&p->constants, 2 * c->head_size * sizeof *numbers);
    for (size_t i = 0; i < 2 * c->head_size; i++)
        numbers[i] = (i < c->head_size ? 1.5F : 0) + draw(draws) / 2;
    return (norm){c->norm, 1e-5F, numbers, c->norm == NORM_LAYER ? numbers + c->head_size : NULL};
}

static attention_op draw_attention(const attention_case *c, size_t layer, program *p, uint64_t *draws)
{
    attention_op a = {layer,
                      c->heads,
                      c->kv_heads,
                      c->head_size,
                      c->latent_size ? c->latent_size : c->head_size,
                      c->latent_size ? VALUES_LATENT : VALUES_OWN,
                      c->kv_type,
                      .window = c->window};
    a.query_norm = draw_norm(c, p, draws);
    a.key_norm = draw_norm(c, p, draws);
    if (c->has_options) {
        float *sinks = arena_allocate(&p->constants, c->heads * sizeof *sinks);
        for (size_t i = 0; i < c->heads; i++)
            sinks[i] = 6 + 3 * draw(draws); /* as weighty as hundreds of keys */
        a.sinks = sinks;
        a.is_gated = true;
        a.soft_cap = 4;
    }
    return a;
}

static value_id draw_inputs(const attention_case *c, const attention_op *a, program *p, uint64_t *draws)
{
    const size_t keys = key_column(a, 0), values = value_column(a, 0), width = attention_input_width(a);
    float *numbers = arena_allocate(&p->constants, (VOCABULARY + 1) * width * sizeof *numbers);
    for (size_t i = 0; i < (VOCABULARY + 1) * width; i++) {
        const size_t column = i % width;
        const float x = draw(draws);
        if (i / width == NAN_TOKEN && column >= keys)
            numbers[i] = float_from_bits(0x7fffffff);
        else if (c->has_huge_queries && column < values)
            numbers[i] = column < keys ? x * 1e5F : copysignf(0x1p-14F, x);
        else if (c->is_flat)
            numbers[i] = 1;
        else if (c->has_outlier && column < values && column % c->head_size == 0)
            numbers[i] = column < keys ? x / 100 : 400 + x;
        else
            numbers[i] = 2.5F * x;
    }
    gguf_tensor *table = arena_allocate(&p->constants, sizeof *table);
    *table = (gguf_tensor){.type = TYPE_F32, .shape = {width, VOCABULARY + 1, 1, 1}, .data = (const char *)numbers};
    table->bytes = (VOCABULARY + 1) * width * sizeof *numbers;
    return program_embed(p, (embed_op){.table = table});
}

static void build_program(const attention_case *c, program *p)
{
    *p = (program){.layers = LAYERS};
    double *frequencies = arena_allocate(&p->constants, c->turned / 2 * sizeof *frequencies);
    for (size_t i = 0; i < c->turned / 2; i++)
        frequencies[i] = pow(1e4, -2 * (double)i / (double)c->turned);
    p->ropes[MAIN_ROPE] = (rope){c->rope, c->turned, frequencies, .gain = 1};
    uint64_t draws = 0;
    value_id results[LAYERS];
    for (size_t layer = 0; layer < LAYERS; layer++) {
        const attention_op attention = draw_attention(c, layer, p, &draws);
        const value_id qkv = draw_inputs(c, &attention, p, &draws);
        program_attention_input(p, qkv, attention);
        results[layer] = c->selects_after ? program_select(p, program_attention(p, qkv, attention))
                                          : program_attention(p, program_select(p, qkv), attention);
    }
    program_plan(p, results[c->heads / 2 % LAYERS]);
}

typedef struct {
    const backend_class *class;
    backend *backend;
    size_t width, pages_each, lengths[SEQUENCES];
    uint32_t *pages;
    step batch;
    float *results;
    size_t count, capacity; /* of floats */
} runner;

static void add_tokens(runner *r, size_t sequence, size_t count, size_t outputs, bool are_nan)
{
    int32_t tokens[STEP_MAX_TOKENS];
    for (size_t i = 0; i < count; i++)
        tokens[i] = are_nan ? NAN_TOKEN : (int32_t)(random_at(sequence, r->lengths[sequence] + i) % VOCABULARY);
    step_add(&r->batch, step_pages(r->pages + sequence * r->pages_each), r->lengths[sequence], tokens, count, outputs);
    r->lengths[sequence] += count;
}

static burro_status run_step(runner *r, burro_error *err)
{
    TRY(r->class->run(r->backend, &r->batch, 0, (backend_interrupt){0}, NULL, err));
    for (size_t i = 0; i < r->batch.rows[ROWS_OUTPUTS].count; i++) {
        float *row = NULL;
        TRY(r->class->result(r->backend, i, &row, err));
        ARRAY_RESERVE(r->results, r->capacity, r->count + r->width);
        memcpy(r->results + r->count, row, r->width * sizeof *row);
        r->count += r->width;
    }
    step_clear(&r->batch);
    return BURRO_OK;
}

static burro_status fill(runner *r, size_t sequence, size_t length, bool with_nans, burro_error *err)
{
    while (r->lengths[sequence] < length) {
        add_tokens(r, sequence, MIN_OF(length - r->lengths[sequence], STEP_MAX_TOKENS), with_nans, with_nans);
        TRY(run_step(r, err));
    }
    return BURRO_OK;
}

static burro_status run_steps(runner *r, const attention_case *c, burro_error *err)
{
    const size_t depths[SEQUENCES] = {c->depth, 0, c->depth / 3, KV_PAGE_TOKENS};
    for (size_t s = 0; s < SEQUENCES; s++) {
        TRY(r->class->reserve_units(r->backend, CACHE_PAGES, SEQUENCES * r->pages_each, err));
        TRY(r->class->reserve_units(r->backend, CACHE_WINDOW_PAGES, SEQUENCES * r->pages_each, err));
        TRY(fill(r, s, depths[s] + ROOM_TOKENS / 2, true, err));
        r->lengths[s] = 0;
        TRY(fill(r, s, depths[s], false, err));
    }
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        for (size_t s = 0; s < SEQUENCES; s++)
            add_tokens(r, s, steps[i][s][0], steps[i][s][1], false);
        TRY(run_step(r, err));
    }
    return BURRO_OK;
}

/* Leaves the results in `r`. */
static burro_status run_case(runner *r, const backend_options *options, const attention_case *c, const program *p,
                             burro_error *err)
{
    TRY(r->class->create(p, options, &r->backend, err));
    r->width = p->values[p->result].width;
    r->pages_each = DIVIDE_UP(c->depth + ROOM_TOKENS, KV_PAGE_TOKENS);
    r->pages = xcalloc(SEQUENCES * r->pages_each, sizeof *r->pages);
    for (size_t i = 0; i < SEQUENCES * r->pages_each; i++)
        r->pages[i] = (uint32_t)((r->pages_each - 1 - i % r->pages_each) * SEQUENCES + i / r->pages_each);
    const burro_status status = run_steps(r, c, err);
    r->class->destroy(r->backend);
    free(r->pages);
    return status;
}

/* NaNs must be where the reference has them, and nowhere else. */
static double worst_error(const runner *expected, const runner *actual)
{
    double worst = 0;
    for (size_t row = 0; row < expected->count; row += expected->width) {
        double error = 0, size = 1e-30;
        for (size_t i = row; i < row + expected->width; i++) {
            const double wanted = expected->results[i], got = actual->results[i];
            if (!isnan(wanted) != !isnan(got))
                return INFINITY;
            error += isnan(wanted) ? 0 : (got - wanted) * (got - wanted);
            size += isnan(wanted) ? 0 : wanted * wanted;
        }
        worst = fmax(worst, error / size);
    }
    return worst;
}

static bool check(const attention_case *c, const backend_class *class, const backend_options *options)
{
    program p;
    build_program(c, &p);
    if (options->device)
        options->device->traits.compute_units = c->compute_units;
    runner *runs = xcalloc(3, sizeof *runs);
    burro_error err;
    burro_status status = BURRO_OK;
    for (size_t i = 0; i < 3 && status == BURRO_OK; i++) {
        runs[i].class = i == 0 ? &reference_backend : class;
        status = run_case(&runs[i], options, c, &p, &err);
    }
    bool passed = false;
    if (status == BURRO_OK) {
        const double error = worst_error(&runs[0], &runs[1]);
        const bool repeats = memcmp(runs[1].results, runs[2].results, runs[1].count * sizeof(float)) == 0;
        const double of_shorts = c->has_outlier ? OUTLIER_TOLERANCE : TOLERANCE;
        passed = error <= (c->kv_type == KV_Q8 ? BYTES_TOLERANCE : of_shorts) && repeats;
        printf("%s: %s (error %.2g, %s bits again)\n", c->name, passed ? "ok" : "FAILED", error,
               repeats ? "same" : "other");
    } else {
        printf("%s: FAILED (%s)\n", c->name, err.message);
    }
    for (size_t i = 0; i < 3; i++)
        free(runs[i].results);
    free(runs);
    program_free(&p);
    return passed;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    burro_error err;
    backend_options options = {.threads = 1, .tier = argv[2]};
    const bool is_cpu = strcmp(argv[1], "cpu") == 0;
    if (!is_cpu && open_first_device(argv[1], &options.device, &err) != BURRO_OK) {
        printf("%s\n", err.message);
        return 2;
    }
    bool failed = false;
    const backend_class *class = is_cpu ? &cpu_backend : class_of_driver(argv[1]);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (fnmatch(argv[3], cases[i].name, 0) == 0)
            failed |= !check(&cases[i], class, &options);
    }
    if (!is_cpu)
        class->close(options.device);
    return failed;
}
