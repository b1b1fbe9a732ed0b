/* Attention as two tiled products with a softmax between them, a span of keys at a time.
 *
 * The heads that share a KV head are stacked, token by token, as the queries of one product. A block of queries takes
 * each span from the caches while it is there. When there are too few blocks to occupy all threads, as in generation,
 * the spans become tasks of their own and are merged afterwards, in the same order and with the same result. */
#include <assert.h>
#include <math.h>

#include "backends/cpu/attention.h"
#include "base/half.h"
#include "base/limits.h"

static size_t partial_bytes(const attention_op *a)
{
    return sizeof(partial) + padded_value_size(a) * sizeof(float);
}

static size_t query_stride(const attention_op *a)
{
    return ROUND_UP(a->key_size, PANEL_ROWS) + CACHE_LINE_BYTES / sizeof(float);
}

size_t cpu_attention_workspace_bytes(const program *p)
{
    size_t most = 0;
    for (const op *o = p->ops; o < p->ops + p->op_count; o++) {
        const attention_op *a = &o->attention;
        if (o->kind == OP_ATTENTION)
            most = MAX_OF(most, SPAN_PAGES * converted_numbers(a) * sizeof(uint16_t) +
                                    BLOCK_QUERIES * query_stride(a) * sizeof(float) +
                                    (BLOCK_QUERIES + MAX_TILE_TOKENS) * partial_bytes(a));
    }
    return sizeof(attention_workspace) + most;
}

static size_t head_of(const attention *a, size_t query)
{
    return a->kv_head * a->group + (a->first_query + query) % a->group;
}

static float *row_in(const attention *a, value_id id, size_t query)
{
    return host_row(&a->c->host, id, (size_t)(row_of(a, query) - a->rows));
}

static const float *input_of(const attention *a, size_t query)
{
    return row_in(a, a->o->in, query) + query_column(a->spec, head_of(a, query));
}

static float *output_of(const attention *a, size_t query)
{
    return row_in(a, a->o->out, query) + head_of(a, query) * a->spec->value_size;
}

/* Rows lie too far apart for the processor to foresee. */
static size_t soon_after(const attention *a, size_t query)
{
    return MIN_OF(query + 4, a->query_count - 1);
}

static void load_queries(const attention *a)
{
    const size_t size = a->spec->key_size;
    const float scale = (float)M_LOG2E * attention_scale(a->spec); /* the softmax works in powers of two */
    const size_t padded_size = ROUND_UP(size, PANEL_ROWS);
    _Alignas(CACHE_LINE_BYTES) float padded[LIMIT_KEY_SIZE];
    memset(padded + size, 0, (padded_size - size) * sizeof *padded);
    for (size_t query = 0; query < a->query_count; query++) {
        prefetch_range(input_of(a, soon_after(a, query)), size * sizeof(float));
        const float *restrict in = input_of(a, query);
        float *restrict out = a->queries + query * a->query_stride;
        if (a->on_shorts) {
            memcpy(padded, in, size * sizeof *in);
            const uint16_t own_scale = a->on_shorts->round_head(padded, padded_size, false, (int16_t *)out);
            a->own->query_scales[query] = bf16_to_float(own_scale) * scale;
            continue;
        }
        for (size_t i = 0; i < size; i++)
            out[i] = in[i] * scale;
    }
}

static void clear_partials(const attention *a, char *partials, size_t count)
{
    memset(partials, 0, count * a->partial_bytes);
    for (size_t i = 0; i < count; i++)
        partial_at(a, partials, i)->state.exponent = NO_SCORE;
}

/* A sink is a key that comes before all others. */
static void start_totals(const attention *a)
{
    clear_partials(a, a->totals, a->query_count);
    for (size_t query = 0; query < a->query_count && a->spec->sinks; query++) {
        const float score = a->spec->sinks[head_of(a, query)] * (float)M_LOG2E, exponent = ceilf(score);
        partial_at(a, a->totals, query)->state = (softmax_state){exponent, exp2f(score - exponent)};
    }
}

static void merge_partials(const attention *a, size_t first_query, size_t count, char *later)
{
    for (size_t i = 0; i < count; i++) {
        partial *total = partial_at(a, a->totals, first_query + i), *next = partial_at(a, later, i);
        a->c->kernels->merge(&total->state, total->values, next->state, next->values, padded_value_size(a->spec));
    }
}

/* Merges one span into the block's totals, or with `apart` leaves its partials there. */
static void attend_span(attention *a, size_t span, char *apart)
{
    attention_open_span(a, span);
    size_t tiles = DIVIDE_UP(a->query_count, a->c->kernels->products[TYPE_F32].tile_tokens);
    for (size_t query = 0; query < a->query_count; tiles--) {
        const size_t count = DIVIDE_UP(a->query_count - query, tiles);
        char *out = apart ? apart + query * a->partial_bytes : a->latest;
        const bool seen = attention_weigh_span(a, query, count, span, out);
        if (apart && !seen)
            clear_partials(a, out, count);
        if (!apart && seen)
            merge_partials(a, query, count, out);
        query += count;
    }
}

static void write_outputs(const attention *a)
{
    const size_t size = a->spec->value_size;
    for (size_t query = 0; query < a->query_count; query++) {
        a->c->kernels->prefetch_for_writing(output_of(a, soon_after(a, query)), size * sizeof(float));
        partial *total = partial_at(a, a->totals, query);
        if (a->spec->is_gated) {
            float *gates = partial_at(a, a->latest, 0)->values; /* which is padded, as the inputs are not */
            memcpy(gates, input_of(a, query) + a->spec->key_size, size * sizeof *gates);
            a->c->kernels->apply_gates(total->values, gates, padded_value_size(a->spec));
        }
        const float *restrict in = total->values, scale = 1 / total->state.total;
        float *restrict out = output_of(a, query);
        for (size_t i = 0; i < size; i++)
            out[i] = in[i] * scale;
    }
}

static size_t block_count(const run *r)
{
    return DIVIDE_UP(r->queries, BLOCK_QUERIES);
}

/* Returns the entry after the last run, which holds the totals. */
static const run *find_runs(const attention *a, size_t row_count, bool task_for_each_span)
{
    run *r = a->own->runs;
    *r = (run){0};
    for (size_t row = 0; row < row_count; row++) {
        if (row + 1 < row_count && a->rows[row + 1].pages == a->rows[row].pages)
            continue;
        r->queries = (row + 1 - r->first_row) * a->group;
        /* Even blocks, as one token of a latent model can have more queries than fit in one. */
        r->block_queries = ROUND_UP(DIVIDE_UP(r->queries, block_count(r)), MAX_TILE_TOKENS);
        r->first_span = window_start(a->spec->window, a->rows[r->first_row].position) / SPAN_KEYS;
        r->spans = a->rows[row].position / SPAN_KEYS + 1 - r->first_span;
        r->tasks_per_block = task_for_each_span ? r->spans : 1;
        r[1] = (run){.first_row = row + 1,
                     .first_task = r->first_task + block_count(r) * r->tasks_per_block,
                     .first_partial = r->first_partial + r->queries * r->spans};
        r++;
    }
    return r;
}

/* Finds the block of a task, and returns the task's number within that block. */
static size_t select_block(attention *a, const run *end, size_t task)
{
    assert(end->first_task > 0);
    a->kv_head = task / end->first_task;
    task %= end->first_task;
    for (a->run = a->own->runs; task >= a->run[1].first_task;)
        a->run++;
    const size_t each = a->run->tasks_per_block;
    assert(each > 0);
    task -= a->run->first_task;
    /* Late blocks see the most keys, so they go first and short ones fill the gaps at the end. */
    a->first_query = (block_count(a->run) - 1 - task / each) * a->run->block_queries;
    a->query_count = MIN_OF(a->run->queries - a->first_query, a->run->block_queries);
    const size_t last_of_run = a->rows[a->run[1].first_row - 1].position;
    for (size_t query = 0; query < a->query_count; query++) {
        const size_t position = row_of(a, query)->position;
        a->visible[query] =
            (key_range){window_start(a->spec->window, position), last_seen(a->spec, position, last_of_run) + 1};
    }
    a->reads_bytes = a->spec->kv_type == KV_Q8 && a->spec->values != VALUES_LATENT &&
                     a->query_count <= 2 * a->c->kernels->products[TYPE_F32].tile_tokens;
    return task % each;
}

static char *span_result(const attention *a, const run *end, size_t span)
{
    const size_t index =
        a->kv_head * end->first_partial + a->run->first_partial + span * a->run->queries + a->first_query;
    return a->c->span_results + index * a->partial_bytes;
}

static bool worth_splitting(const attention *a, const run *end, size_t threads)
{
    enum { TASKS_PER_THREAD = 4 };
    const size_t blocks = a->spec->kv_heads * end->first_task;
    return blocks % threads != 0 && blocks < TASKS_PER_THREAD * threads &&
           end->first_partial > end->first_row * a->group &&
           a->spec->kv_heads * end->first_partial * a->partial_bytes <= SPAN_RESULTS_BYTES;
}

static attention begin_attention(const cpu *c, const op *o, const pool_thread *thread)
{
    attention a = {.c = c, .o = o, .spec = &o->attention, .rows = host_rows(&c->host, o)->items};
    a.own = (attention_workspace *)c->workspaces[thread->index].attention;
    a.on_shorts = kernels_on_shorts_for(c, a.spec);
    a.group = attention_group(a.spec);
    a.partial_bytes = partial_bytes(a.spec);
    a.piece_bytes = kv_piece_bytes(a.spec);
    a.pace = a.piece_bytes * KV_BLOCK / (STREAMS * value_offset(a.spec, 0, padded_value_size(a.spec)));
    a.query_stride = query_stride(a.spec);
    a.converted = (uint16_t *)a.own->rest;
    a.queries = (float *)(a.converted + SPAN_PAGES * converted_numbers(a.spec));
    a.totals = (char *)(a.queries + BLOCK_QUERIES * a.query_stride);
    a.latest = a.totals + BLOCK_QUERIES * a.partial_bytes;
    return a;
}

void cpu_attention(backend *self, const op *o, const pool_thread *thread)
{
    const step_rows *rows = host_rows(self, o);
    attention a = begin_attention((const cpu *)self, o, thread);
    const run *end = find_runs(&a, rows->count, false);
    const bool split = worth_splitting(&a, end, thread->count);
    if (split) {
        find_runs(&a, rows->count, true);
        for (size_t task = 0; pool_next_uneven_task(thread, a.spec->kv_heads * end->first_task, &task);) {
            const size_t span = select_block(&a, end, task);
            load_queries(&a);
            attend_span(&a, a.run->first_span + span, span_result(&a, end, span));
        }
        pool_barrier(thread);
        find_runs(&a, rows->count, false);
    }
    for (size_t task = 0; pool_next_uneven_task(thread, a.spec->kv_heads * end->first_task, &task);) {
        select_block(&a, end, task);
        if (!split)
            load_queries(&a);
        start_totals(&a);
        for (size_t span = 0; span < a.run->spans; span++) {
            if (split)
                merge_partials(&a, 0, a.query_count, span_result(&a, end, span));
            else
                attend_span(&a, a.run->first_span + span, NULL);
        }
        write_outputs(&a);
    }
}
