/* One span of keys for a tile of queries: two products with a softmax between them. */
#include <math.h>

#include "backends/cpu/attention.h"
#include "base/half.h"

/* The span's keys that any of the queries sees. */
static key_range visible_keys(const attention *a, size_t first_query, size_t last_query, size_t span)
{
    const size_t first = a->visible[first_query].first, end = a->visible[last_query].end;
    return (key_range){MAX_OF(first, span * SPAN_KEYS), MIN_OF(end, (span + 1) * SPAN_KEYS)};
}

static size_t page_in_span(size_t key)
{
    return key % SPAN_KEYS / KV_PAGE_TOKENS;
}

/* Puts the panel of tokens that starts at `key` into fp16, with values of its own. */
static void convert_panel(attention *a, const char *stored, size_t key)
{
    const attention_op *spec = a->spec;
    const cpu_kernels *kernels = a->c->kernels;
    const kv_block_q8 *blocks = (const kv_block_q8 *)stored;
    const size_t page = page_in_span(key), first = key_offset(spec, key);
    uint16_t *out = a->converted + page * converted_numbers(spec);
    a->values[page] = out;
    if (spec->kv_type == KV_Q8) {
        a->keys[page] = out;
        for (size_t at = first; at < first + stored_key_size(spec) * PANEL_ROWS; at += KV_BLOCK)
            kernels->expand_kv(&blocks[at / KV_BLOCK], false, out + at);
    }
    for (size_t dimension = 0; dimension < spec->value_size; dimension += PANEL_ROWS) {
        const size_t at = value_offset(spec, key, dimension);
        if (spec->values == VALUES_LATENT)
            kernels->transpose_kv(a->keys[page] + first + dimension * PANEL_ROWS, out + at);
        else
            kernels->expand_kv(&blocks[at / KV_BLOCK], true, out + at);
    }
}

/* Stale scales may be NaNs, which a weight of 0 would not hide. */
static void load_panel_scales(const attention *a, const char *stored, size_t key, key_range keys)
{
    const kv_scales *scales = (const kv_scales *)(stored + kv_scales_offset(a->spec));
    float *restrict of_keys = a->own->key_scales + key % SPAN_KEYS;
    float *restrict of_values = a->own->value_scales + key % SPAN_KEYS;
    for (size_t i = 0; i < PANEL_ROWS; i++) {
        of_keys[i] = bf16_to_float(scales->keys[key % KV_PAGE_TOKENS + i]);
        of_values[i] = bf16_to_float(scales->values[key % KV_PAGE_TOKENS + i]);
    }
    for (size_t unseen = key; unseen < keys.first; unseen++)
        of_values[unseen - key] = 0;
    for (size_t unseen = keys.end; unseen < key + PANEL_ROWS; unseen++)
        of_values[unseen - key] = 0;
}

void attention_open_span(attention *a, size_t span)
{
    const key_range keys = visible_keys(a, 0, a->query_count - 1, span);
    const step_row *row = row_of(a, 0);
    for (size_t key = keys.first / PANEL_ROWS * PANEL_ROWS; key < keys.end && keys.first < keys.end;
         key += PANEL_ROWS) {
        const char *stored = kv_piece(&a->c->host, a->o, row, a->kv_head, key);
        const size_t page = page_in_span(key), later = key / KV_PAGE_TOKENS * KV_PAGE_TOKENS + SPAN_KEYS;
        a->keys[page] = a->values[page] = (const uint16_t *)stored;
        a->next_span[page] =
            later < a->visible[a->query_count - 1].end ? kv_piece(&a->c->host, a->o, row, a->kv_head, later) : NULL;
        if (a->on_shorts)
            load_panel_scales(a, stored, key, keys);
        if (converted_numbers(a->spec) > 0 && !a->reads_bytes)
            convert_panel(a, stored, key);
    }
}

static size_t numbers_in_column(const attention *a)
{
    return a->on_shorts ? 2 : 1;
}

/* The first tile to meet a span fetches the next one's keys and values, in step with its own reading, which has come to
 * the number `at` of a page's piece. */
static void aim_at(const attention *a, size_t first_query, const uint16_t *const *pieces, size_t key, size_t at,
                   tile *job)
{
    const char *next = first_query == 0 ? a->next_span[page_in_span(key)] : NULL;
    const size_t offset = a->reads_bytes ? at / KV_BLOCK * sizeof(kv_block_q8) : at * sizeof(uint16_t);
    job->weights = (const char *)pieces[page_in_span(key)] + offset;
    job->first_column = key % PANEL_ROWS;
    job->prefetch_bytes = next ? numbers_in_column(a) * CHUNK_COLUMNS * PANEL_ROWS * a->pace / KV_BLOCK : 0;
    job->prefetch[0] = next ? next + at * a->pace / KV_BLOCK : job->weights;
    job->prefetch[1] = job->prefetch[0] + (next ? a->piece_bytes / STREAMS : 0);
}

static tile_kernel *product_for(const attention *a, tile_kernel *const *on_bytes, size_t count)
{
    if (a->on_shorts)
        return a->on_shorts->multiply_pairs[count - 1];
    return (a->reads_bytes ? on_bytes : a->c->kernels->multiply_fp16)[count - 1];
}

/* A tile of queries and the keys that any of them sees. Its rows of scores and weights begin at the key `start`. */
typedef struct {
    size_t first_query, count, span;
    key_range keys;
    size_t start;
    char *partials;
} query_tile;

static void find_scores(const attention *a, const query_tile *t)
{
    tile_kernel *multiply = product_for(a, a->c->kernels->multiply_keys, t->count);
    tile job = {.columns = DIVIDE_UP(a->spec->key_size, numbers_in_column(a)),
                .inputs = (const char *)(a->queries + t->first_query * a->query_stride),
                .input_stride = a->query_stride,
                .sum_stride = SCORE_STRIDE,
                .overwrite = true};
    for (size_t key = t->start; key < t->keys.end; key += PANEL_ROWS) {
        aim_at(a, t->first_query, a->keys, key, key_offset(a->spec, key), &job);
        job.sums = &a->own->tile.scores[0][key - t->start];
        multiply(&job);
    }
}

static void find_weights(const attention *a, const query_tile *t)
{
    attention_workspace *own = a->own;
    score_tile *s = &own->tile;
    s->queries = t->count;
    s->keys = ROUND_UP(t->keys.end - t->start, PANEL_ROWS);
    s->cap = a->spec->soft_cap * (float)M_LOG2E;
    s->query_scales = own->query_scales + t->first_query;
    s->key_scales = own->key_scales + t->start % SPAN_KEYS;
    s->value_scales = own->value_scales + t->start % SPAN_KEYS;
    for (size_t i = 0; i < t->count; i++) {
        const key_range seen = visible_keys(a, t->first_query + i, t->first_query + i, t->span);
        s->seen[i] = seen.first < seen.end ? (key_range){seen.first - t->start, seen.end - t->start} : (key_range){0};
    }
    (a->on_shorts ? a->on_shorts->softmax : a->c->kernels->softmax)(s);
    for (size_t i = 0; i < t->count; i++)
        partial_at(a, t->partials, i)->state = s->states[i];
}

static void weigh_values(const attention *a, const query_tile *t)
{
    tile_kernel *multiply = product_for(a, a->c->kernels->multiply_values, t->count);
    const size_t numbers = numbers_in_column(a);
    tile job = {
        .input_stride = SCORE_STRIDE / numbers, .sum_stride = a->partial_bytes / sizeof(float), .overwrite = true};
    for (size_t key = t->keys.first / numbers * numbers; key < t->keys.end; key += job.columns * numbers) {
        job.columns = DIVIDE_UP(MIN_OF(t->keys.end - key, KV_PAGE_TOKENS - key % KV_PAGE_TOKENS), numbers);
        job.inputs = a->on_shorts ? (const char *)&a->own->tile.weights[0][key - t->start]
                                  : (const char *)&a->own->tile.scores[0][key - t->start];
        for (size_t dimension = 0; dimension < a->spec->value_size; dimension += PANEL_ROWS) {
            aim_at(a, t->first_query, a->values, key, value_offset(a->spec, key, dimension), &job);
            job.sums = partial_at(a, t->partials, 0)->values + dimension;
            multiply(&job);
        }
        job.overwrite = false;
    }
    for (size_t i = 0; a->on_shorts && i < t->count; i++)
        a->on_shorts->scale_sums(partial_at(a, t->partials, i)->values, padded_value_size(a->spec),
                                 a->own->tile.weight_scales[i]);
}

bool attention_weigh_span(const attention *a, size_t first_query, size_t count, size_t span, char *out)
{
    const key_range keys = visible_keys(a, first_query, first_query + count - 1, span);
    if (keys.first >= keys.end)
        return false;
    query_tile t = {first_query, count, span, keys, keys.first / PANEL_ROWS * PANEL_ROWS, NULL};
    t.partials = out;
    find_scores(a, &t);
    find_weights(a, &t);
    weigh_values(a, &t);
    return true;
}
