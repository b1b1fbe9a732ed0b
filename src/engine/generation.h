/* One request inside the engine: its tokens, and how the next is picked and passed on. */
#pragma once

#include "engine/drafts/speculation.h"
#include "engine/engine.h"
#include "engine/kv_cache.h"
#include "engine/reply_stream.h"
#include "engine/sampler.h"

#define GENERATION_DAMAGED_WEIGHTS \
    "the model computed something that is not a number, so its weights are damaged; download it again"

struct generation {
    engine_request options; /* of what it points to, only what must outlive it is still valid */
    sampler *sampler;
    token_filter *filter; /* NULL without a grammar */
    token_list spelled;   /* the control tokens that count as text */
    reply_stream *reply;
    strbuf piece, text;
    float *processed;         /* a row of logits; NULL without a processor */
    place_logprobs *logprobs; /* that have not been passed on */
    size_t logprob_count, logprob_capacity;
    token_list tokens; /* the prompt, then the reply */
    size_t context, token_limit;
    burro_result result;
    double started_at, first_token_at;
    bool is_over;    /* `result` says why */
    bool has_picked; /* the next token, ahead of taking it */
    int32_t picked;

    /* The scheduler's. */
    generation *next;
    kv_sequence *sequence; /* NULL while it waits for one */
    bool is_parked;        /* it gave up its sequence for lack of memory, and waits for another request to finish */
    size_t stepping;       /* its tokens in the step at hand; or its texts, if it has such */
    size_t output;         /* its row of that step's logits, if all its tokens are in */
    size_t replayed;       /* right guesses of its last step that must be computed again */
    request_drafts drafts;
    draft_counts counts;
    size_t done_texts; /* of `options.texts` */
};

burro_status generation_create(const engine *e, const engine_request *request, size_t context, generation **out,
                               burro_error *err);

/* For a cache whose model has that tokenizer. */
kv_claim generation_claim(const generation *g, const tokenizer *tok);

/* How many guesses its next step may check. */
size_t generation_most_drafted(const generation *g);

/* Where the step that has just run has left threads idle, they pick these requests' next tokens side by side. */
void generation_pick_together(engine *e, generation *const *ready, size_t count);

/* Picks a token from that row of the step that has just run, and passes on the text. */
burro_status generation_take_token(engine *e, generation *g, size_t output, burro_error *err);

/* Calls `on_finish`, and frees it. */
void generation_finish(generation *g, const burro_error *err);
