#include "engine/kv_cache.h"

#include "base/memory.h"
#include "devices/host.h"

/* Free memory is asked for again each time the cache has grown by this much. */
enum { GROWTH_BYTES = 16 << 20 };

void kv_cache_free(kv_cache *cache)
{
    for (size_t i = 0; i < cache->sequence_count; i++) {
        free(cache->sequences[i].tokens);
        free(cache->sequences[i].pages);
    }
    free(cache->free_pages);
}

static void truncate_sequence(kv_cache *cache, kv_sequence *sequence, size_t length)
{
    sequence->length = length;
    while (sequence->page_count > DIVIDE_UP(length, KV_PAGE_TOKENS)) {
        ARRAY_RESERVE(cache->free_pages, cache->free_capacity, cache->free_count + 1);
        cache->free_pages[cache->free_count++] = sequence->pages[--sequence->page_count];
    }
}

kv_sequence *kv_cache_claim(kv_cache *cache, const int32_t *tokens, size_t count)
{
    kv_sequence *best = NULL;
    size_t best_shared = 0;
    for (kv_sequence *idle = cache->sequences; idle < cache->sequences + cache->sequence_count; idle++) {
        if (idle->in_use)
            continue;
        size_t shared = 0;
        while (shared < MIN_OF(count, idle->length) && idle->tokens[shared] == tokens[shared])
            shared++;
        if (!best || shared > best_shared || (shared == best_shared && idle->length < best->length)) {
            best = idle;
            best_shared = shared;
        }
    }
    if (!best && cache->sequence_count == STEP_MAX_SEQUENCES)
        return NULL;
    if (!best)
        best = &cache->sequences[cache->sequence_count++];
    truncate_sequence(cache, best, best_shared);
    best->in_use = true;
    return best;
}

/* Asking first turns the kernel's out-of-memory kill into an error for one request. */
static burro_status grow(kv_cache *cache, burro_error *err)
{
    const runner *r = cache->runner;
    const size_t page_bytes = r->class->page_bytes(&r->program), added = DIVIDE_UP(GROWTH_BYTES, page_bytes);
    const uint64_t available = host_available_memory();
    if ((cache->page_count - cache->written_count + added) * page_bytes + r->working_bytes > available)
        return error_set(err, BURRO_NO_MEMORY,
                         "out of memory: the KV cache holds %zu tokens in %s, and only %s more is available; shorten "
                         "the conversation or close other programs",
                         cache->page_count * KV_PAGE_TOKENS, str_size(cache->page_count * page_bytes).text,
                         str_size(available).text);
    TRY(r->class->reserve_pages(r->backend, cache->page_count + added, err));
    cache->affordable_count = cache->page_count + added;
    return BURRO_OK;
}

static burro_status take_page(kv_cache *cache, uint32_t *page, burro_error *err)
{
    if (cache->free_count == 0 && (cache->page_count < cache->affordable_count || grow(cache, err) == BURRO_OK)) {
        *page = (uint32_t)cache->page_count++;
        return BURRO_OK;
    }
    for (size_t i = 0; i < cache->sequence_count && cache->free_count == 0; i++) {
        if (!cache->sequences[i].in_use)
            truncate_sequence(cache, &cache->sequences[i], 0);
    }
    if (cache->free_count == 0)
        return BURRO_NO_MEMORY;
    *page = cache->free_pages[--cache->free_count];
    return BURRO_OK;
}

burro_status kv_cache_make_room(kv_cache *cache, kv_sequence *sequence, size_t count, burro_error *err)
{
    const size_t needed = DIVIDE_UP(sequence->length + count, KV_PAGE_TOKENS);
    ARRAY_RESERVE(sequence->pages, sequence->page_capacity, needed);
    for (; sequence->page_count < needed; sequence->page_count++)
        TRY(take_page(cache, &sequence->pages[sequence->page_count], err));
    return BURRO_OK;
}

void kv_cache_append(kv_cache *cache, kv_sequence *sequence, const int32_t *tokens, size_t count)
{
    cache->written_count = cache->page_count;
    ARRAY_RESERVE(sequence->tokens, sequence->token_capacity, sequence->length + count);
    memcpy(sequence->tokens + sequence->length, tokens, count * sizeof *tokens);
    sequence->length += count;
}
