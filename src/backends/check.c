#include "backends/check.h"

#include <math.h>

#include "backends/check_program.h"
#include "backends/gpu/device.h"
#include "base/half.h"
#include "base/memory.h"
#include "base/random.h"

static size_t sequence_length(const check_case *c, size_t sequence)
{
    return c->tokens > sequence ? c->tokens - sequence : 1;
}

/* Whether it has the row's highest numbers. */
static bool shortlist_matches(const shortlist *list, const float *row, size_t width)
{
    float lowest = INFINITY;
    for (size_t i = 0; i < MIN_OF(list->count, SHORTLIST_SIZE); i++) {
        if ((size_t)list->items[i].id >= width || row[list->items[i].id] != list->items[i].logit)
            return false;
        lowest = fminf(lowest, list->items[i].logit);
    }
    size_t higher = 0, higher_listed = 0;
    for (size_t i = 0; i < width; i++)
        higher += row[i] > lowest;
    for (size_t i = 0; i < MIN_OF(list->count, SHORTLIST_SIZE); i++)
        higher_listed += list->items[i].logit > lowest;
    return list->count == MIN_OF(width, SHORTLIST_SIZE) && higher == higher_listed;
}

static burro_status take_result(const backend_class *class, backend *subject, size_t output, float *out, size_t width,
                                burro_error *err)
{
    float *row = NULL;
    TRY(class->result(subject, output, &row, err));
    memcpy(out, row, width * sizeof *out);
    if (class->shortlist && output < STEP_MAX_SEQUENCES &&
        !shortlist_matches(class->shortlist(subject, output), row, width))
        out[0] = NAN;
    /* NaN, so that a result that the next step fails to write cannot pass. */
    memset(row, 0xff, width * sizeof *row);
    return BURRO_OK;
}

/* Writes the results as [sequence][token]. */
static burro_status run_case(const backend_class *class, const backend_options *options, const check_case *c,
                             const program *p, float *results, burro_error *err)
{
    const size_t pages_each = DIVIDE_UP(c->tokens, KV_PAGE_TOKENS), page_count = pages_each * c->sequences;
    const size_t width = p->values[p->result].width;
    backend *subject = NULL;
    TRY(class->create(p, options, &subject, err));
    burro_status status = BURRO_OK;
    for (cache_pool which = 0; which < CACHE_POOL_COUNT && status == BURRO_OK; which++)
        status = class->reserve_units(subject, which, which == CACHE_STATES ? 3 * c->sequences : page_count, err);

    /* Out of order, so that a page's number says nothing about its place, or about that in the other pool. */
    uint32_t *pages = xcalloc(2 * page_count, sizeof *pages), *window_pages = pages + page_count;
    for (size_t i = 0; i < page_count; i++) {
        pages[i] = (uint32_t)(page_count - 1 - i);
        window_pages[i] = (uint32_t)((pages[i] + 1) % page_count);
    }
    step *batch = xmalloc(sizeof *batch);
    for (size_t start = 0; start < c->tokens && status == BURRO_OK; start += c->batch) {
        size_t places[STEP_MAX_TOKENS], count = 0;
        step_clear(batch);
        for (size_t s = 0; s < c->sequences; s++) {
            /* A sequence's two slots take turns. A third gets the state that is of no use. */
            const uint32_t slot = (uint32_t)(2 * s + start / c->batch % 2), spare = (uint32_t)(2 * c->sequences + s);
            const size_t end = MIN_OF(start + c->batch + c->overrun, sequence_length(c, s));
            for (size_t at = start; at < end; at++) {
                const step_memory memory = {pages + s * pages_each, window_pages + s * pages_each,
                                            at == start && at > 0 ? slot ^ 1 : NO_STATE,
                                            at + 1 == start + c->batch ? slot
                                            : at + 1 == end            ? spare
                                                                       : NO_STATE};
                places[count] = s * c->tokens + at;
                const int32_t token = (int32_t)(random_at(~c->seed, places[count++]) % CHECK_VOCABULARY);
                step_add(batch, memory, at, &token, 1, 1);
            }
        }
        status = class->run(subject, batch, 0, (backend_interrupt){0}, NULL, err);
        for (size_t i = 0; i < count && status == BURRO_OK; i++)
            status = take_result(class, subject, i, results + places[i] * width, width, err);
    }
    free(batch);
    free(pages);
    class->destroy(subject);
    return status;
}

static double tolerance_of(const check_case *c, bool on_gpu)
{
    if (c->kind == CHECK_ATTENTION || c->kind == CHECK_ENCODER)
        return c->kv_type == KV_Q8 ? 1e-3 : 2e-5; /* keys and values are rounded as they are stored */
    if (c->kind == CHECK_DELTA)
        return 1e-9; /* all is in fp32, but errors pass from token to token */
    const bool quantized =
        weight_traits_of(c->types[0])->block_weights > 1 || weight_traits_of(c->types[1])->block_weights > 1;
    if (quantized &&
        (c->norm != NORM_NONE || c->tied || c->kind == CHECK_EXPERTS || c->kind == CHECK_HEADS || c->views))
        return 2e-3; /* these inputs lose something when they are rounded to eight bits */
    if (on_gpu)
        return 5e-6; /* for many tokens, weights and inputs are rounded to fp16, and so may be short sums */
    if (has_halves(c->types[0]) || has_halves(c->types[1]))
        return 1e-6; /* weights and inputs may be rounded to 16-bit integers */
    return 1e-10;    /* only the order of float additions differs */
}

burro_status backend_check(const backend_class *subject, const backend_options *options, const check_case *c,
                           check_outcome *outcome, burro_error *err)
{
    program p;
    check_build_program(c, &p);
    const size_t count = c->sequences * c->tokens * p.values[p.result].width;
    float *expected = xcalloc(2 * count, sizeof *expected), *actual = expected + count;
    check_case at_once = *c; /* the reference is much faster that way */
    at_once.batch = STEP_MAX_TOKENS / c->sequences;
    at_once.overrun = 0;
    burro_status status = run_case(&reference_backend, &(backend_options){.threads = 1}, &at_once, &p, expected, err);
    if (status == BURRO_OK)
        status = run_case(subject, options, c, &p, actual, err);

    double size = 1e-30;
    *outcome = (check_outcome){.tolerance = tolerance_of(c, options->device != NULL)};
    for (size_t i = 0; i < count; i++) {
        size += (double)expected[i] * expected[i];
        outcome->error += ((double)actual[i] - expected[i]) * ((double)actual[i] - expected[i]);
        outcome->digest = random_at(outcome->digest, float_to_bits(actual[i] + 0.0F)); /* -0 counts as 0 */
    }
    outcome->error /= size;
    free(expected);
    program_free(&p);
    return status;
}

static burro_status require_match(const backend_class *subject, const backend_options *options, const check_case *c,
                                  const char *what, burro_error *err)
{
    check_outcome outcome;
    TRY(backend_check(subject, &(backend_options){.threads = 1, .tier = options->tier, .device = options->device}, c,
                      &outcome, err));
    if (outcome.error <= outcome.tolerance)
        return BURRO_OK;
    return error_set(err, BURRO_UNSUPPORTED, "the %s kernels gave a wrong result for %s in their self-test",
                     options->tier, what);
}

/* On a large GPU a small case gets narrow tiles, so the device poses as a single compute unit. The columns are enough
 * for any ring of weights to wrap. */
static burro_status require_wide_tiles(const backend_class *subject, const backend_options *options, check_case c,
                                       const char *what, burro_error *err)
{
    gpu_traits *traits = &options->device->traits;
    const uint32_t compute_units = traits->compute_units;
    traits->compute_units = 1;
    c.tokens = c.batch = 128;
    c.columns = 1280;
    burro_status status = BURRO_OK;
    for (c.rows = 128; c.rows <= 256 && status == BURRO_OK; c.rows *= 2)
        status = require_match(subject, options, &c, what, err);
    traits->compute_units = compute_units;
    return status;
}

/* Each case is a step of many tokens and then a short one. A GPU has more kernel shapes than the CPU, and is tested
 * only once, so it gets more. */
static burro_status require_products(const backend_class *subject, const backend_options *options, weight_type type,
                                     bool experts, burro_error *err)
{
    const char *what = weight_traits_of(type)->name;
    check_case c = {.sequences = 1, .tokens = 32, .batch = 31, .types = {type, type}, .columns = 256, .rows = 32};
    if (!options->device)
        return require_match(subject, options, &c, what, err);
    if (experts) {
        c.kind = CHECK_EXPERTS;
        c.rows = 256;
        c.experts = 3;
        c.experts_used = 2;
        c.activation = ACTIVATION_SWIGLU;
        return require_match(subject, options, &c, what, err);
    }
    c.columns = 512;
    c.tokens = 20;
    c.batch = 16;
    TRY(require_match(subject, options, &c, what, err));
    /* A shape that comes again is replayed, which on CUDA makes it a graph. */
    c.tokens = 3;
    c.batch = 1;
    TRY(require_match(subject, options, &c, what, err));
    return require_wide_tiles(subject, options, c, what, err);
}

static check_case attention_case_like(const attention_op *a)
{
    return (check_case){
        CHECK_ATTENTION,
        .sequences = 1,
        .tokens = 32,
        .batch = 31,
        .norm = NORM_RMS,
        .heads = 2,
        .kv_heads = 1,
        .head_size = a->values == VALUES_LATENT ? 64 : 32,
        .latent_size = 32,
        .values = a->values,
        .kv_type = a->kv_type,
        .soft_cap = a->soft_cap > 0 ? 2 : 0,
        .has_sinks = a->sinks != NULL,
        .is_gated = a->is_gated,
        .normalizes_values = a->normalizes_values,
        .borrows_kv = a->borrows_kv,
        .rope = ROPE_HALVES,
    };
}

static burro_status require_attention(const backend_class *subject, const backend_options *options,
                                      const attention_op *a, burro_error *err)
{
    check_case c = attention_case_like(a);
    if (a->sees_ahead) {
        check_case encoder = c;
        encoder.kind = CHECK_ENCODER;
        encoder.batch = c.tokens;
        encoder.columns = encoder.rows = c.heads * c.head_size;
        encoder.activation = ACTIVATION_GELU_ERF;
        TRY(require_match(subject, options, &encoder, "an encoder", err));
    }
    /* A GPU's attention kernels are made for the model's heads. */
    if (options->device) {
        /* Deep enough for a token's keys to be split. */
        c.head_size = a->key_size;
        c.latent_size = a->value_size;
        c.batch = 257;
        c.tokens = 2 * c.batch + 1;
        c.heads = MIN_OF(attention_group(a), 2);
        TRY(require_match(subject, options, &c, "attention", err));
        c.heads = attention_group(a);
        c.tokens = 3;
        c.batch = 1;
        TRY(require_match(subject, options, &c, "attention", err));
        c.tokens = 2 * KV_PAGE_TOKENS + 3;
        c.batch = c.tokens - 1;
    }
    return require_match(subject, options, &c, "attention", err);
}

/* A GPU's kernels are made for the model's heads. */
static burro_status require_delta(const backend_class *subject, const backend_options *options, const delta_op *delta,
                                  burro_error *err)
{
    const check_case c = {
        CHECK_DELTA,
        .sequences = 1,
        .tokens = 41,
        .batch = 40,
        .heads = 2,
        .kv_heads = 1,
        .head_size = options->device ? delta->key_size : 32,
        .value_size = options->device ? delta->value_size : 48,
    };
    return require_match(subject, options, &c, "the delta rule", err);
}

static void describe_attention(const attention_op *a, strbuf *text)
{
    static const char *const sources[] = {"", ", values from keys", ", latent"};
    strbuf_format(text, "heads of %zu in groups of %zu%s%s%s%s%s%s%s%s;", a->key_size, attention_group(a),
                  sources[a->values], a->kv_type == KV_Q8 ? ", 8 bits" : "", a->soft_cap > 0 ? ", capped" : "",
                  a->sinks ? ", sinks" : "", a->is_gated ? ", gated" : "", a->normalizes_values ? ", unit values" : "",
                  a->borrows_kv ? ", borrowed" : "", a->sees_ahead ? ", both ways" : "");
}

bool backend_note_attention(const op *o, strbuf *kinds)
{
    if (o->kind != OP_ATTENTION && o->kind != OP_DELTA)
        return false;
    strbuf kind = {0};
    if (o->kind == OP_DELTA)
        strbuf_format(&kind, "states of %zu by %zu;", o->delta.key_size, o->delta.value_size);
    else
        describe_attention(&o->attention, &kind);
    const bool is_new = !kinds->data || !strstr(kinds->data, kind.data);
    if (is_new)
        strbuf_format(kinds, "%s", kind.data);
    strbuf_free(&kind);
    return is_new;
}

burro_status backend_known_answer_test(const backend_class *subject, const backend_options *options, const program *p,
                                       burro_error *err)
{
    bool tested[2][TYPE_ID_LIMIT] = {0};
    for (const op *o = p->ops; o < p->ops + p->op_count; o++) {
        const bool experts = o->kind != OP_LINEAR && options->device;
        for (size_t i = 0; op_has_projections(o) && i < o->linear.projection_count; i++) {
            const weight_type type = o->linear.projections[i].weight->type;
            if (!tested[experts][type])
                TRY(require_products(subject, options, type, experts, err));
            tested[experts][type] = true;
        }
    }
    strbuf kinds = {0};
    burro_status status = BURRO_OK;
    for (const op *o = p->ops; o < p->ops + p->op_count && status == BURRO_OK; o++) {
        if (backend_note_attention(o, &kinds))
            status = o->kind == OP_DELTA ? require_delta(subject, options, &o->delta, err)
                                         : require_attention(subject, options, &o->attention, err);
    }
    strbuf_free(&kinds);
    return status;
}
