#include "engine/drafts/draft_model.h"

#include "base/memory.h"
#include "base/os.h"
#include "engine/engine_state.h"
#include "engine/generation.h"

/* Models of one family may differ in their last, special tokens. */
enum { MOST_DIFFERING_DIVISOR = 100 };

enum { FREE_STEPS = 2, PATIENCE_FACTOR = 4 };

static bool have_like_tokens(const tokenizer *a, const tokenizer *b)
{
    const size_t count = MAX_OF(tokenizer_size(a), tokenizer_size(b));
    strbuf pieces[2] = {0};
    size_t differing = 0;
    for (int32_t token = 0; (size_t)token < count; token++) {
        tokenizer_append_piece(a, token, &pieces[0]);
        tokenizer_append_piece(b, token, &pieces[1]);
        differing += !str_equal(strbuf_view(&pieces[0]), strbuf_view(&pieces[1]));
        strbuf_truncate(&pieces[0], 0);
        strbuf_truncate(&pieces[1], 0);
    }
    strbuf_free(&pieces[0]);
    strbuf_free(&pieces[1]);
    return differing <= count / MOST_DIFFERING_DIVISOR;
}

static burro_status open_small_model(const engine *e, const char *path, const placement_options *options, engine **out,
                                     burro_error *err)
{
    TRY(engine_open(&path, 1, options, out, err));
    if ((*out)->description.result_kind == RESULT_LOGITS && have_like_tokens(e->tokenizer, (*out)->tokenizer))
        return BURRO_OK;
    engine_close(*out);
    return error_set(err, BURRO_UNSUPPORTED, "it does not generate the same tokens; take one of the same family");
}

/* At least 1, as zero would set no limit. */
static uint64_t spare_on_each_gpu(const engine *e)
{
    uint64_t least = UINT64_MAX;
    for (const runner_part *part = e->runner.parts; part < e->runner.parts + e->runner.split.part_count; part++) {
        const uint64_t spare = part->device.budget - MIN_OF(part->device.budget, runner_taken_bytes(part));
        if (part->backend && part->device.is_gpu)
            least = MIN_OF(least, spare);
    }
    return MAX_OF(least, 1);
}

/* The draft model's cache does not grow on a GPU, so that the model knows what is left. */
static void borrow_memory(engine *e, engine *drafter)
{
    for (size_t own = PLAN_HOST + 1; own < drafter->runner.split.part_count; own++) {
        runner_part *part = &drafter->runner.parts[own];
        part->device.budget = part->backend ? runner_taken_bytes(part) : 0;
        for (size_t i = PLAN_HOST + 1; i < e->runner.split.part_count; i++) {
            uint64_t *budget = &e->runner.parts[i].device.budget;
            if (strcmp(e->placement.candidates[i].id, drafter->placement.candidates[own].id) == 0)
                *budget -= MIN_OF(*budget, part->device.budget);
        }
    }
}

burro_status draft_model_open(engine *e, const placement_options *options, burro_error *err)
{
    placement_options own = *options;
    own.adapter_count = 0;
    own.on_use = NULL;
    own.is_plain = true;
    own.gpu_memory = e->whereabouts.uses_gpu ? spare_on_each_gpu(e) : own.gpu_memory;
    engine *drafter = NULL;
    TRY(options->draft_path ? open_small_model(e, options->draft_path, &own, &drafter, err)
                            : engine_open_head(e, &own, &drafter, err));
    borrow_memory(e, drafter);
    e->speculation.drafter = drafter;
    e->speculation.shared_vocabulary = MIN_OF(e->description.vocabulary, drafter->description.result_width);
    return BURRO_OK;
}

void draft_model_close(engine *e)
{
    for (generation *g = e->generations; g; g = g->next)
        draft_model_release(e, g);
    engine_close(e->speculation.drafter);
    e->speculation.drafter = NULL;
    for (size_t i = PLAN_HOST + 1; i < e->runner.split.part_count; i++)
        e->runner.parts[i].device.budget = e->placement.request.devices[i].budget;
}

static draft *draft_of(generation *g)
{
    return &g->drafts.proposals[DRAFT_FROM_MODEL];
}

void draft_model_release(engine *e, generation *g)
{
    if (g->drafts.sequence)
        kv_cache_release(&e->speculation.drafter->cache, g->drafts.sequence);
    g->drafts.sequence = NULL;
}

void draft_model_settle(engine *e, generation *g)
{
    kv_sequence *sequence = g->drafts.sequence;
    if (!sequence)
        return;
    /* The reply's last token must still run, for its logits. A head's rows must run again, from the true states. */
    const size_t most = e->speculation.is_head ? 0 : MIN_OF(sequence->drafted, g->tokens.count - 1 - sequence->length);
    const int32_t *guessed = draft_of(g)->tokens;
    kv_cache_settle_drafts(&e->speculation.drafter->cache, sequence, guessed,
                           tokens_shared(guessed, g->tokens.items + sequence->length, most));
}

/* The requests of one step of the draft model. */
typedef struct {
    engine *engine, *drafter;
    generation **requests;
    size_t count;
    bool must_repeat;
    size_t outputs[STEP_MAX_SEQUENCES]; /* SIZE_MAX for one that has no logits yet */
    size_t known[STEP_MAX_SEQUENCES];   /* its rows that are no guesses */
} draft_round;

static head_states *states_of(const draft_round *r, generation *g)
{
    return r->engine->speculation.is_head ? &g->drafts.states : NULL;
}

static burro_status claim(const draft_round *r, generation *g, burro_error *err)
{
    engine *drafter = r->drafter;
    if (drafter->cache.used_sequences == STEP_MAX_SEQUENCES)
        return error_set(err, BURRO_NO_MEMORY, "the draft model has no sequence left");
    const head_states *states = states_of(r, g);
    g->drafts.skipped = states ? g->tokens.count - states->count : 0;
    const kv_claim wanted =
        states ? (kv_claim){.checkpoints = CHECKPOINTS_NONE} : generation_claim(g, drafter->tokenizer);
    return kv_cache_claim(&drafter->cache, &wanted, &g->drafts.sequence, err);
}

static const int32_t *unread_tokens(const generation *g)
{
    return g->tokens.items + g->drafts.skipped + g->drafts.sequence->length;
}

static size_t unread_count(const generation *g)
{
    return g->tokens.count - g->drafts.skipped - g->drafts.sequence->length;
}

static void give_up(engine *e, generation *g)
{
    g->drafts.has_no_room = true;
    draft_model_release(e, g);
}

/* A short reply to a long prompt would not earn back the time of reading that prompt, so a reply must first have taken
 * a few times as long. */
static void keep_due(draft_round *r, draft_outlook outlook)
{
    size_t kept = 0;
    for (size_t i = 0; i < r->count; i++) {
        generation *g = r->requests[i];
        burro_error err;
        if (g->tokens.count + MOST_DRAFTED > r->drafter->description.context_length ||
            (!g->drafts.sequence && claim(r, g, &err) != BURRO_OK)) {
            give_up(r->engine, g);
            continue;
        }
        const bool counts_all = outlook.must_repeat && !g->drafts.was_read;
        const size_t unread = counts_all ? g->tokens.count - g->drafts.skipped : unread_count(g);
        const double steps = step_cost(outlook.costs, unread) * outlook.costs.draft_step;
        if (steps <= FREE_STEPS + (double)g->result.generated_tokens / PATIENCE_FACTOR)
            r->requests[kept++] = g;
    }
    r->count = kept;
}

static burro_status add_known(draft_round *r, size_t index, burro_error *err)
{
    generation *g = r->requests[index];
    const step_rows *rows = r->drafter->runner.batch.rows;
    const size_t length = g->drafts.sequence->length, left = unread_count(g);
    const size_t first_row = rows[ROWS_TOKENS].count, count = MIN_OF(left, STEP_MAX_TOKENS - first_row);
    r->outputs[index] = count == left ? rows[ROWS_OUTPUTS].count : SIZE_MAX;
    r->known[index] = count;
    if (count == 0)
        return BURRO_OK;
    TRY(engine_check_tokens(r->drafter, unread_tokens(g), count, r->drafter->description.context_length, 0, err));
    if (states_of(r, g))
        head_states_feed(states_of(r, g), &r->drafter->runner, first_row, count);
    return kv_cache_add_to_step(&r->drafter->cache, g->drafts.sequence, unread_tokens(g), count, count == left,
                                length + left, err);
}

static burro_status add_guessed(draft_round *r, size_t index, burro_error *err)
{
    generation *g = r->requests[index];
    const draft *d = draft_of(g);
    r->outputs[index] = r->drafter->runner.batch.rows[ROWS_OUTPUTS].count;
    r->known[index] = 0;
    const size_t end = g->tokens.count - g->drafts.skipped + d->count;
    if (states_of(r, g))
        head_states_feed_guess(states_of(r, g), &r->drafter->runner, r->drafter->runner.batch.rows[ROWS_TOKENS].count);
    TRY(kv_cache_reserve_drafts(&r->drafter->cache, g->drafts.sequence, end, err));
    kv_cache_add_drafts(&r->drafter->cache, g->drafts.sequence, end - 1, &d->tokens[d->count - 1], 1);
    return BURRO_OK;
}

static burro_status run_round(draft_round *r, engine_interrupt interrupt, burro_error *err)
{
    runner *small = &r->drafter->runner;
    step_clear(&small->batch);
    for (size_t i = 0; i < r->count; i++) {
        generation *g = r->requests[i];
        if ((draft_of(g)->count == 0 ? add_known(r, i, err) : add_guessed(r, i, err)) != BURRO_OK) {
            give_up(r->engine, g);
            return err->status;
        }
    }
    const double start = os_seconds();
    TRY(runner_run(small, (backend_interrupt){interrupt.requested, interrupt.user}, err));
    if (small->batch.rows[ROWS_TOKENS].count <= 2 * r->count)
        step_timer_note_draft(&r->engine->speculation.timer, os_seconds() - start);
    for (size_t i = 0; i < r->count; i++) {
        generation *g = r->requests[i];
        kv_cache_append(&r->drafter->cache, g->drafts.sequence, unread_tokens(g), r->known[i]);
        g->drafts.was_read = true;
        if (states_of(r, g))
            head_states_drop(states_of(r, g), r->known[i]);
        if (states_of(r, g) && r->outputs[i] != SIZE_MAX)
            head_states_keep_guess(states_of(r, g), small, r->outputs[i]);
    }
    return BURRO_OK;
}

static guess_kind kind_of_confidence(float confidence)
{
    static const float LEAST_OF_GRADE[CONFIDENCE_GRADES] = {0, 0.25F, 0.5F, 0.75F, 0.95F};
    size_t grade = CONFIDENCE_GRADES - 1;
    while (grade > 0 && !(confidence >= LEAST_OF_GRADE[grade]))
        grade--;
    return (guess_kind)(GUESS_FROM_MODEL + grade);
}

/* Keeps in the round the requests whose drafts can go on, and adds the new guesses to `expected`. */
static burro_status take_guesses(draft_round *r, double *expected, size_t *rows, burro_error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < r->count; i++) {
        generation *g = r->requests[i];
        draft *d = draft_of(g);
        float *logits = NULL, confidence = 0;
        if (r->outputs[i] == SIZE_MAX) {
            /* The rest of a long prompt waits for the next step if it may, so that no reply stalls. */
            if (r->must_repeat)
                r->requests[kept++] = g;
            continue;
        }
        TRY(runner_logits(&r->drafter->runner, r->outputs[i], &logits, err));
        const int32_t token =
            sampler_guess(g->sampler, logits, r->engine->speculation.shared_vocabulary, d->count, &confidence);
        if (token < 0)
            continue;
        if (draft_extend(d, &g->drafts.record, token, kind_of_confidence(confidence)) &&
            d->count < generation_most_drafted(g))
            r->requests[kept++] = g;
        *expected += draft_last_chance(d);
        ++*rows;
    }
    r->count = kept;
    return BURRO_OK;
}

/* A guess must bring more than its time would at the step's rate. */
static void keep_paying(draft_round *r, step_costs costs, size_t rows, double rate)
{
    const double further_row = step_cost(costs, rows + 1) - step_cost(costs, rows);
    const double least = rate * (further_row + costs.draft_step / (double)MAX_OF(r->count, 1));
    size_t kept = 0;
    for (size_t i = 0; i < r->count; i++) {
        generation *g = r->requests[i];
        if (!g->drafts.has_no_room && draft_last_chance(draft_of(g)) * track_record_of_model(&g->drafts.record) > least)
            r->requests[kept++] = g;
    }
    r->count = kept;
}

/* After a round that has failed, not all of them are computed. */
static void discard_guesses(const draft_round *r)
{
    for (size_t i = 0; i < r->count; i++)
        if (r->requests[i]->drafts.sequence)
            kv_cache_settle_drafts(&r->drafter->cache, r->requests[i]->drafts.sequence, NULL, 0);
}

void draft_model_run(engine *e, generation **requests, size_t count, draft_outlook outlook, engine_interrupt interrupt)
{
    draft_round r = {.engine = e,
                     .drafter = e->speculation.drafter,
                     .requests = requests,
                     .count = count,
                     .must_repeat = outlook.must_repeat};
    double expected = (double)outlook.sequences, spent = 0;
    keep_paying(&r, outlook.costs, outlook.rows, outlook.rate);
    keep_due(&r, outlook);
    for (size_t rows = outlook.rows; r.count > 0 && rows < STEP_MAX_SEQUENCES && !engine_failure(r.drafter);) {
        burro_error err;
        const size_t before = rows;
        if (run_round(&r, interrupt, &err) != BURRO_OK || take_guesses(&r, &expected, &rows, &err) != BURRO_OK) {
            engine_note_failure(r.drafter, &err);
            discard_guesses(&r);
            return;
        }
        spent += rows > before ? outlook.costs.draft_step : 0;
        keep_paying(&r, outlook.costs, rows, MAX_OF(outlook.rate, expected / (step_cost(outlook.costs, rows) + spent)));
    }
}
