#include "text/tokenizer/added.h"

#include "base/memory.h"

typedef struct added_token {
    str_view spelling;
    int32_t token;
} added_token;

void added_tokens_add(added_tokens *set, str_view spelling, int32_t token)
{
    ARRAY_RESERVE(set->items, set->capacity, set->count + 1);
    set->items[set->count++] = (added_token){arena_copy(&set->spellings, spelling), token};
    set->can_start[(uint8_t)spelling.data[0]] = true;
}

static int compare_tokens(const void *left, const void *right)
{
    const added_token *a = left, *b = right;
    const int order = str_compare(a->spelling, b->spelling);
    return order ? order : a->token - b->token;
}

void added_tokens_sort(added_tokens *set)
{
    if (set->count > 0)
        qsort(set->items, set->count, sizeof *set->items, compare_tokens);
}

void added_tokens_free(added_tokens *set)
{
    free(set->items);
    arena_free(&set->spellings);
}

static int byte_at(const added_token *item, size_t depth)
{
    return depth < item->spelling.size ? (uint8_t)item->spelling.data[depth] : -1;
}

/* Of tokens that share their first `depth` bytes, the first whose next byte is at least `byte`. */
static const added_token *lower_bound(const added_token *first, const added_token *end, size_t depth, int byte)
{
    if (byte_at(end - 1, depth) < byte)
        return end;
    while (byte_at(first, depth) < byte) {
        const added_token *middle = first + (end - first - 1) / 2;
        if (byte_at(middle, depth) < byte)
            first = middle + 1;
        else
            end = middle + 1;
    }
    return first;
}

/* The sorted list serves as a trie: each byte narrows the range of tokens that agree with the text so far. */
static const added_token *longest_prefix(const added_tokens *set, str_view text)
{
    const added_token *first = set->items, *end = first + set->count, *longest = NULL;
    for (size_t depth = 0; depth < text.size; depth++) {
        const int byte = (uint8_t)text.data[depth];
        first = lower_bound(first, end, depth, byte);
        if (first == end || byte_at(first, depth) != byte)
            break;
        end = lower_bound(first, end, depth, byte + 1);
        if (first->spelling.size == depth + 1)
            longest = first;
    }
    return longest;
}

bool added_tokens_find(const added_tokens *set, str_view text, size_t from, added_match *match)
{
    if (set->count == 0)
        return false;
    for (size_t i = from; i < text.size; i++) {
        const added_token *found =
            set->can_start[(uint8_t)text.data[i]] ? longest_prefix(set, str_skip(text, i)) : NULL;
        if (found) {
            *match = (added_match){i, i + found->spelling.size, found->token};
            return true;
        }
    }
    return false;
}
