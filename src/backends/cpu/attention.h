/* What attention.c, which cuts attention into tasks, shares with attention_span.c, which does their arithmetic. */
#pragma once

#include "backends/cpu/cpu.h"

enum { BLOCK_QUERIES = 96, SPAN_PAGES = SPAN_KEYS / KV_PAGE_TOKENS };

/* The weighted values of one query, padded to whole panels. */
typedef struct {
    softmax_state state;
    _Alignas(CACHE_LINE_BYTES) float values[];
} partial;

/* Consecutive rows of one sequence. Its query q is head q % group of row q / group. */
typedef struct {
    size_t first_row, queries, block_queries;
    size_t first_span, spans, tasks_per_block;
    size_t first_task, first_partial; /* counted for one KV head */
} run;

typedef struct {
    score_tile tile;
    /* For 16-bit integers. Values that the block does not see have a scale of 0. */
    _Alignas(CACHE_LINE_BYTES) float key_scales[SPAN_KEYS], value_scales[SPAN_KEYS], query_scales[BLOCK_QUERIES];
    run runs[STEP_MAX_SEQUENCES + 1];
    _Alignas(CACHE_LINE_BYTES) char rest[]; /* a converted span, the block's queries and totals, a tile's partials */
} attention_workspace;

typedef struct {
    const cpu *c;
    const op *o;
    const attention_op *spec;
    const shorts_kernels *on_shorts; /* NULL for floats */
    const step_row *rows;
    attention_workspace *own;
    size_t group, partial_bytes, piece_bytes;
    size_t pace;         /* the bytes to fetch from each stream while KV_BLOCK numbers are read */
    size_t query_stride; /* in floats */
    uint16_t *converted;
    float *queries;
    char *totals, *latest;

    /* The block at hand. */
    const run *run;
    size_t kv_head, first_query, query_count;
    key_range visible[BLOCK_QUERIES];
    bool reads_bytes; /* it has so few queries that widening an 8-bit span would not pay */

    /* The span at hand, by page; in 16 bits unless the block reads bytes. */
    const uint16_t *keys[SPAN_PAGES], *values[SPAN_PAGES];
    const char *next_span[SPAN_PAGES]; /* as it is stored; NULL where the block does not go that far */
} attention;

/* Of a page's piece that is converted as it is read. */
static inline size_t converted_numbers(const attention_op *a)
{
    return is_multiplied_as_stored(a) ? 0 : value_offset(a, 0, padded_value_size(a));
}

static inline partial *partial_at(const attention *a, char *partials, size_t index)
{
    return (partial *)(partials + index * a->partial_bytes);
}

static inline const step_row *row_of(const attention *a, size_t query)
{
    return &a->rows[a->run->first_row + (a->first_query + query) / a->group];
}

/* Finds the span's pages for the block at hand. */
void attention_open_span(attention *a, size_t span);
/* The open span for a tile of queries. Returns false, with `out` untouched, if the tile sees none of it. */
bool attention_weigh_span(const attention *a, size_t first_query, size_t count, size_t span, char *out);
