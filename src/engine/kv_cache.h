/* Hands out KV pages to sequences. A finished sequence keeps its pages until they are needed, so that a request that
 * starts the same way, such as the next turn of a chat, continues from it. */
#pragma once

#include "engine/runner.h"

typedef struct {
    bool in_use;
    int32_t *tokens; /* whose keys and values are in the pages */
    size_t length, token_capacity;
    uint32_t *pages;
    size_t page_count, page_capacity;
} kv_sequence;

/* Starts as {runner}. */
typedef struct {
    runner *runner;
    kv_sequence sequences[STEP_MAX_SEQUENCES];
    size_t sequence_count; /* the most that were ever in use together */
    uint32_t *free_pages;
    size_t free_count, free_capacity;
    size_t page_count, affordable_count; /* pages ever handed out, and those that memory was found for */
    size_t written_count;                /* pages that a step has touched, and so no longer count as free memory */
} kv_cache;

void kv_cache_free(kv_cache *cache);

/* The idle sequence that holds the longest start of `tokens`, cut to that start; NULL if all are in use. Clear its
 * `in_use` when done. */
kv_sequence *kv_cache_claim(kv_cache *cache, const int32_t *tokens, size_t count);

/* Gives the sequence pages for `count` more tokens. */
burro_status kv_cache_make_room(kv_cache *cache, kv_sequence *sequence, size_t count, burro_error *err);

/* Records tokens that a step has stored. */
void kv_cache_append(kv_cache *cache, kv_sequence *sequence, const int32_t *tokens, size_t count);
