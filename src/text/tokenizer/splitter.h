/* Cuts text into words by a pre-tokenizer's patterns. Threads may share a splitter. */
#pragma once

#include "base/error.h"
#include "weights/vocabulary_format.h"

typedef struct splitter splitter;

typedef struct {
    void (*take)(void *user, str_view word);
    void *user;
} word_sink;

/* `*out` is to be destroyed after a failure too. */
burro_status splitter_create(const pre_tokenizer *rules, splitter **out, burro_error *err);
void splitter_destroy(splitter *split);

/* Gives all of `text` to `sink` in order, as non-empty words. A byte of broken UTF-8 is a word of its own. */
burro_status splitter_run(const splitter *split, str_view text, word_sink sink, burro_error *err);
