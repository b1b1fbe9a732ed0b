/* Finds the spellings of added tokens in text: the leftmost, and of those the longest. */
#pragma once

#include "base/arena.h"

/* {0} is empty. */
typedef struct {
    struct added_token *items;
    size_t count, capacity;
    bool can_start[256];
    arena spellings;
} added_tokens;

typedef struct {
    size_t start, end;
    int32_t token;
} added_match;

/* Copies `spelling`, which is not empty. Sort once all are in. */
void added_tokens_add(added_tokens *set, str_view spelling, int32_t token);
void added_tokens_sort(added_tokens *set);
void added_tokens_free(added_tokens *set);

/* The first match at or after `from`. */
bool added_tokens_find(const added_tokens *set, str_view text, size_t from, added_match *match);
