/* Byte-pair encoding of one word: the best-ranked pair of neighbours merges, leftmost first, until none can. */
#pragma once

#include "base/memory.h"
#include "text/tokenizer.h"
#include "text/tokenizer/vocabulary.h"

/* {0} is empty. */
typedef struct {
    struct bpe_symbol *symbols;
    uint64_t *tree;
    size_t symbol_capacity, tree_capacity;
} bpe_scratch;

/* Appends the tokens of `word`, which is valid UTF-8, and whose every character is a token. */
void bpe_encode(const vocabulary *vocab, str_view word, bpe_scratch *scratch, token_list *out);
void bpe_scratch_free(bpe_scratch *scratch);

static inline void token_list_append(token_list *list, int32_t token)
{
    ARRAY_RESERVE(list->items, list->capacity, list->count + 1);
    list->items[list->count++] = token;
}
