#include "text/tokenizer/bpe.h"

enum { WINDOW_BYTES = 232, OVERLAP_BYTES = 8 };

/* A token in the making. It reaches to the start of the next one. */
typedef struct bpe_symbol {
    uint32_t start, previous, next;
    int32_t token;  /* NO_TOKEN while it is a single character */
    int32_t merged; /* what it would make with the next one */
} symbol;

/* `tree` is a tournament: leaf `i` holds the rank of symbol `i` and its next above the number `i`, each other node the
 * least of its children, and so node 1 the next merge. */
typedef struct {
    const vocabulary *vocab;
    const char *text;
    symbol *symbols; /* `count` of them, then one that marks the end */
    uint32_t count;
    uint64_t *tree;
} merger;

static const uint64_t no_merge = (uint64_t)NO_RANK << 32;

static bool continues_character(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

static str_view text_between(const merger *state, uint32_t first, uint32_t end)
{
    const uint32_t start = state->symbols[first].start;
    return (str_view){state->text + start, state->symbols[end].start - start};
}

static uint64_t rank_pair(const merger *state, uint32_t index)
{
    symbol *left = &state->symbols[index];
    if (left->next == state->count)
        return no_merge;
    const symbol *right = &state->symbols[left->next];
    const str_view pair = text_between(state, index, right->next);
    return (uint64_t)vocabulary_merge_rank(state->vocab, pair, right->start - left->start, &left->merged) << 32 | index;
}

static void set_leaf(const merger *state, uint32_t index, uint64_t value)
{
    for (size_t node = (size_t)state->count + index; node > 1; node /= 2) {
        state->tree[node] = value;
        value = MIN_OF(value, state->tree[node ^ 1]);
    }
    state->tree[1] = value;
}

static void encode_window(const vocabulary *vocab, str_view text, bpe_scratch *scratch, token_list *out)
{
    ARRAY_RESERVE(scratch->symbols, scratch->symbol_capacity, text.size + 1);
    ARRAY_RESERVE(scratch->tree, scratch->tree_capacity, 2 * text.size);
    symbol *symbols = scratch->symbols;
    uint32_t count = 0;
    for (uint32_t start = 0; start < text.size; start++) {
        symbols[count] = (symbol){.start = start, .previous = count - 1, .next = count + 1, .token = NO_TOKEN};
        count += !continues_character(text.data[start]);
    }
    symbols[count].start = (uint32_t)text.size;

    const merger state = {vocab, text.data, symbols, count, scratch->tree};
    for (uint32_t i = 0; i < count; i++)
        state.tree[count + i] = rank_pair(&state, i);
    for (size_t node = count - 1; node > 0; node--)
        state.tree[node] = MIN_OF(state.tree[2 * node], state.tree[2 * node + 1]);

    while (state.tree[1] < no_merge) {
        const uint32_t index = (uint32_t)state.tree[1];
        symbol *left = &symbols[index];
        set_leaf(&state, left->next, no_merge);
        left->token = left->merged;
        left->next = symbols[left->next].next;
        symbols[left->next].previous = index;
        set_leaf(&state, index, rank_pair(&state, index));
        if (index > 0)
            set_leaf(&state, left->previous, rank_pair(&state, left->previous));
    }

    for (uint32_t i = 0; i < count; i = symbols[i].next) {
        const int32_t token = symbols[i].token;
        token_list_append(out, token != NO_TOKEN ? token : vocabulary_find(vocab, text_between(&state, i, i + 1)));
    }
}

/* A long word is encoded in windows, which keeps the work in the cache and linear, and is exact. A row of tokens is the
 * encoding of its text if and only if every two neighbours are the encoding of theirs, since the first merge across a
 * boundary would also happen with those two alone. So a window that starts at an earlier token, and yields that token
 * again, can replace all that follows it. One that does not is tried again from twice as far back, and reaches as far
 * ahead, which pays for the retries. */
void bpe_encode(const vocabulary *vocab, str_view word, bpe_scratch *scratch, token_list *out)
{
    for (size_t done = 0; done < word.size;) {
        int32_t expected = NO_TOKEN;
        size_t start = done, end = 0, kept = out->count;
        do {
            const size_t overlap = MAX_OF(OVERLAP_BYTES, 2 * (done - start));
            while (start > 0 && done - start < overlap) {
                expected = out->items[--kept];
                start -= vocab->tokens[expected].size;
            }
            end = MIN_OF(done + MAX_OF(WINDOW_BYTES, 4 * (done - start)), word.size);
            while (end < word.size && continues_character(word.data[end]))
                end++;
            out->count = kept;
            encode_window(vocab, (str_view){word.data + start, end - start}, scratch, out);
        } while (start > 0 && out->items[kept] != expected);
        done = end;
    }
}

void bpe_scratch_free(bpe_scratch *scratch)
{
    free(scratch->symbols);
    free(scratch->tree);
}
