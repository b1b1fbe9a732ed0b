/* More than one token for each pass over the weights. A step also computes logits after tokens that were only guessed.
 * The reply is sampled from them as ever, and each guess that the sampler happens to pick makes the next row valid. So
 * guesses change how long a reply takes, but not its distribution. */
#pragma once

#include "engine/drafts/depth.h"
#include "engine/drafts/head_states.h"
#include "engine/drafts/lookup.h"
#include "engine/engine.h"
#include "engine/kv_cache.h"

typedef enum { DRAFT_FROM_TEXT, DRAFT_FROM_GRAMMAR, DRAFT_FROM_MODEL, DRAFT_SOURCES } draft_source;

/* Of one request. Starts as {0}. */
typedef struct {
    track_record record;
    lookup lookup;
    draft proposals[DRAFT_SOURCES];
    size_t proposed_at;    /* the number of tokens that they follow */
    kv_sequence *sequence; /* in the draft model's cache, or NULL */
    size_t skipped;        /* the tokens before that sequence's first */
    head_states states;
    bool was_read;    /* by the draft model */
    bool has_no_room; /* in its cache */

    const int32_t *tokens; /* that the step at hand checks, */
    size_t depth;          /* and their number */
} request_drafts;

/* Of an engine. */
typedef struct {
    bool is_on, has_fixed_costs, is_eager;
    step_timer timer;
    size_t paused_steps;
    engine *drafter; /* the draft model or the prediction head, or NULL */
    bool is_head;
    size_t shared_vocabulary; /* the tokens that both models have */
    char *trouble;            /* why that is not used, or NULL */
} speculation;

/* For an engine that is loaded. It runs without a draft model that is of no use. */
burro_status speculation_open(engine *e, const placement_options *options, burro_error *err);
void speculation_close(engine *e);

/* After the whereabouts were made anew: adds where the draft model is, or why it is not used, and resets the costs. */
void speculation_note_place(engine *e);

/* For when memory is short. The second closes the draft model, and returns whether there was one. */
void speculation_pause(engine *e);
bool speculation_give_up_drafter(engine *e);

/* For a step that reads no prompt: sets the `depth` of the requests that are in it. They have `rows` without drafts. */
void speculation_plan(engine *e, size_t rows, engine_interrupt interrupt);

/* After a reply has gained a token from that output of the step. */
void speculation_follow(engine *e, generation *g, size_t output);

void speculation_end(engine *e, generation *g);
