/* The choice of what goes into each step. */
#include <assert.h>

#include "base/memory.h"
#include "base/os.h"
#include "engine/engine_state.h"
#include "engine/generation.h"
#include "engine/whole_texts.h"

/* While some requests generate, a step takes only as many prompt tokens as let it end in about this time, so that their
 * text keeps coming. Its rows are a multiple of the unit, so that GPUs meet the same shapes again. */
static const double SHARED_STEP_SECONDS = 0.25;
enum { SHARED_STEP_UNIT = 16 };

/* A prompt that leaves its reply too little of the usual context is as good as asking for a larger one. */
static size_t context_for(const engine *e, const burro_request *asked)
{
    const size_t most = e->description.context_length, usual = e->whereabouts.context, prompt = asked->prompt_count;
    if (asked->context > 0)
        return MIN_OF(most, (uint64_t)asked->context);
    const size_t reply =
        asked->max_tokens > 0 ? MIN_OF((uint64_t)asked->max_tokens, REPLY_ROOM_TOKENS) : REPLY_ROOM_TOKENS;
    return prompt + reply <= usual ? usual : MIN_OF(most, prompt + prompt / 2);
}

static void append(engine *e, generation *g)
{
    generation **end = &e->generations;
    while (*end)
        end = &(*end)->next;
    *end = g;
}

burro_status engine_start(engine *e, const engine_request *request, generation **out, burro_error *err)
{
    const burro_request *asked = &request->request;
    if (e->description.result_kind != RESULT_LOGITS && request->texts.count > 0) {
        TRY(whole_texts_start(e, request, out, err));
    } else {
        const size_t context = context_for(e, asked);
        TRY(engine_check_tokens(e, asked->prompt, asked->prompt_count, context, 1, err));
        TRY(generation_create(e, request, context, out, err));
    }
    if (!e->generations) /* a request that runs alone must not depend on earlier ones */
        e->speculation.paused_steps = 0;
    append(e, *out);
    return BURRO_OK;
}

static void finish(engine *e, generation *g, const burro_error *err)
{
    generation **link = &e->generations;
    while (*link != g)
        link = &(*link)->next;
    *link = g->next;
    if (g->sequence)
        kv_cache_release(&e->cache, g->sequence);
    speculation_end(e, g);
    for (generation *other = e->generations; other; other = other->next)
        other->is_parked = false;
    generation_finish(g, err);
}

void engine_cancel(engine *e, generation *g)
{
    finish(e, g, NULL);
}

bool engine_is_busy(const engine *e)
{
    return e->generations != NULL;
}

/* A request waits for another to compute a start that they share. The last token always runs, for its logits. */
static bool is_being_computed(engine *e, const generation *g)
{
    for (const generation *other = e->generations; other; other = other->next) {
        const size_t most = MIN_OF(g->tokens.count - 1, other->tokens.count);
        if (other->sequence && most > other->sequence->length &&
            kv_cache_await(&e->cache, other->sequence, tokens_shared(g->tokens.items, other->tokens.items, most)))
            return true;
    }
    return false;
}

static burro_status claim_sequence(engine *e, generation *g, burro_error *err)
{
    const size_t limit = e->placement.options.most_running;
    if (e->cache.used_sequences == (limit > 0 ? MIN_OF(limit, STEP_MAX_SEQUENCES) : STEP_MAX_SEQUENCES) ||
        is_being_computed(e, g))
        return BURRO_OK;
    const kv_claim claim = generation_claim(g, e->tokenizer);
    TRY(kv_cache_claim(&e->cache, &claim, &g->sequence, err));
    if (g->started_at == 0) {
        g->result.cached_tokens = g->sequence->length;
        g->started_at = os_seconds();
    }
    return BURRO_OK;
}

static size_t tokens_left(const generation *g)
{
    return g->sequence ? g->tokens.count - g->sequence->length : 0;
}

static burro_status add_to_step(engine *e, generation *g, burro_error *err)
{
    const size_t position = g->sequence->length, depth = g->drafts.depth;
    g->output = e->runner.batch.rows[ROWS_OUTPUTS].count;
    if (depth > 0)
        TRY(kv_cache_reserve_drafts(&e->cache, g->sequence, g->tokens.count + depth, err));
    TRY(kv_cache_add_to_step(&e->cache, g->sequence, g->tokens.items + position, g->stepping,
                             g->stepping == tokens_left(g), g->tokens.count, err));
    if (depth > 0)
        kv_cache_add_drafts(&e->cache, g->sequence, g->tokens.count, g->drafts.tokens, depth);
    if (g->result.generated_tokens == 0) /* a wait or a new plan may have cost it what was cached */
        g->result.cached_tokens = MIN_OF(g->result.cached_tokens, position);
    return BURRO_OK;
}

static size_t room_for_prompts(const engine *e, size_t generating, size_t waiting)
{
    if (generating == 0)
        return runner_step_tokens(&e->runner, waiting);
    const size_t timely = (size_t)(e->rows_per_second * SHARED_STEP_SECONDS);
    const size_t rows = MAX_OF(timely, generating + MAX_OF(generating, SHARED_STEP_UNIT));
    return MIN_OF(waiting, MIN_OF(ROUND_UP(rows, SHARED_STEP_UNIT), STEP_MAX_TOKENS) - generating);
}

/* The shortest prompts go first, so that none waits for a long one. The oldest has half, so that it cannot starve. */
static void share_among_prompts(engine *e, size_t room)
{
    for (bool is_first = true; room > 0; is_first = false) {
        generation *chosen = NULL;
        size_t least = SIZE_MAX;
        for (generation *g = e->generations; g && !(is_first && chosen); g = g->next) {
            const size_t left = tokens_left(g) - g->stepping;
            if (left > 0 && left < least) {
                chosen = g;
                least = left;
            }
        }
        assert(chosen);
        const size_t count = MIN_OF(least, is_first ? room / 2 : room);
        chosen->stepping += count;
        room -= count;
    }
}

/* Requests that are generating all go in, and prompts share what is left. Drafts are for a step that reads no prompt,
 * which has arithmetic to spare. Nobody starts ahead of a parked request. Stops at a request that finds no page, and
 * returns it. */
static generation *fill_step(engine *e, engine_interrupt interrupt, burro_error *err)
{
    step_clear(&e->runner.batch);
    bool is_blocked = false;
    size_t generating = 0, waiting = 0;
    for (generation *g = e->generations; g; g = g->next) {
        g->drafts.depth = 0;
        if (g->sequence)
            kv_cache_settle_drafts(&e->cache, g->sequence, NULL, 0); /* of a step that was given up */
    }
    for (generation *g = e->generations; g; g = g->next) {
        is_blocked |= g->is_parked;
        if (!g->sequence && !is_blocked && claim_sequence(e, g, err) != BURRO_OK)
            return g;
        g->stepping = tokens_left(g) == 1 + g->replayed ? tokens_left(g) : 0;
        generating += g->stepping;
        waiting += tokens_left(g) - g->stepping;
    }
    share_among_prompts(e, room_for_prompts(e, generating, waiting));
    e->reads_prompt = waiting > 0;
    if (!e->reads_prompt)
        speculation_plan(e, generating, interrupt);
    for (generation *g = e->generations; g; g = g->next)
        if (g->stepping > 0 && add_to_step(e, g, err) != BURRO_OK)
            return g;
    return NULL;
}

/* If others hold pages, the newest request waits for them to finish: it has the least to lose. */
static void relieve_shortage(engine *e, generation *short_one, burro_error *err)
{
    generation *newest = short_one;
    size_t others = 0;
    for (generation *g = e->generations; g; g = g->next) {
        if (g == short_one || (g->sequence && g->sequence->page_count > 0)) {
            newest = g;
            others += g != short_one;
        }
    }
    if (others == 0 && engine_make_room(e, short_one->tokens.count, short_one->context, err) == BURRO_OK)
        return;
    if (engine_note_failure(e, err) == BURRO_DEVICE_FAILED || others == 0 || newest->options.is_impatient) {
        finish(e, newest, err);
        return;
    }
    kv_cache_release(&e->cache, newest->sequence);
    newest->sequence = NULL;
    newest->replayed = 0;
    newest->is_parked = true;
}

static burro_status advance(engine *e, generation *g, burro_error *err)
{
    kv_cache_append(&e->cache, g->sequence, g->tokens.items + g->sequence->length, g->stepping);
    g->replayed = 0;
    if (tokens_left(g) > 0)
        return BURRO_OK;
    const int32_t *guesses = g->drafts.tokens;
    size_t right = 0;
    g->counts.drafted += g->drafts.depth;
    TRY(generation_take_token(e, g, g->output, err));
    while (!g->is_over && right < g->drafts.depth && g->tokens.items[g->tokens.count - 1] == guesses[right]) {
        g->counts.accepted++;
        TRY(generation_take_token(e, g, g->output + ++right, err));
    }
    g->replayed = right - kv_cache_settle_drafts(&e->cache, g->sequence, guesses, right);
    if (g->is_over)
        finish(e, g, NULL);
    return BURRO_OK;
}

static void pick_next_tokens(engine *e)
{
    generation *ready[STEP_MAX_SEQUENCES];
    size_t count = 0;
    for (generation *g = e->generations; g; g = g->next) {
        if (g->stepping > 0 && g->stepping == tokens_left(g))
            ready[count++] = g;
    }
    generation_pick_together(e, ready, count);
}

static void run_step(engine *e, engine_interrupt interrupt)
{
    burro_error err;
    const step_rows *rows = e->runner.batch.rows;
    const double start = os_seconds();
    const burro_status status = runner_run(&e->runner, (backend_interrupt){interrupt.requested, interrupt.user}, &err);
    const double seconds = os_seconds() - start;
    if (status == BURRO_OK && e->reads_prompt &&
        rows[ROWS_TOKENS].count >= rows[ROWS_OUTPUTS].count + SHARED_STEP_UNIT / 2)
        e->rows_per_second = (double)rows[ROWS_TOKENS].count / seconds;
    const bool is_telling = status == BURRO_OK && !e->reads_prompt;
    step_timer_note(&e->speculation.timer, e->cache.used_sequences, is_telling ? rows[ROWS_TOKENS].count : 0, seconds);
    if (status == BURRO_OK)
        pick_next_tokens(e);
    for (generation *g = e->generations, *next = NULL; g && status != BURRO_CANCELLED && !engine_failure(e); g = next) {
        next = g->next;
        if (g->stepping > 0 && (status != BURRO_OK || advance(e, g, &err) != BURRO_OK)) {
            engine_note_failure(e, &err);
            finish(e, g, &err);
        }
    }
}

static void step_whole_texts(engine *e, engine_interrupt interrupt)
{
    burro_error err;
    generation *failed = NULL;
    const burro_status status = whole_texts_step(e, interrupt, &failed, &err);
    if (status != BURRO_OK && engine_note_failure(e, &err) != BURRO_CANCELLED)
        finish(e, failed, &err);
    for (generation *g = e->generations, *next = NULL; g; g = next) {
        next = g->next;
        if (g->is_over)
            finish(e, g, NULL);
    }
    /* Requests take turns at being first, so that a long text cannot starve among short ones. */
    generation *first = e->generations;
    if (first) {
        e->generations = first->next;
        first->next = NULL;
        append(e, first);
    }
}

static void step_replies(engine *e, engine_interrupt interrupt)
{
    burro_error err;
    const size_t loads = e->whereabouts.loads;
    for (generation *g = NULL; !engine_failure(e) && (g = fill_step(e, interrupt, &err));) {
        /* Drafts give way first. */
        const bool may_have_drafted = e->speculation.paused_steps == 0 && err.status != BURRO_DEVICE_FAILED;
        speculation_pause(e);
        if (!may_have_drafted)
            relieve_shortage(e, g, &err);
    }
    if (!engine_failure(e) && e->whereabouts.loads == loads && e->runner.batch.rows[ROWS_TOKENS].count > 0)
        run_step(e, interrupt);
}

void engine_step(engine *e, engine_interrupt interrupt)
{
    if (e->description.result_kind == RESULT_LOGITS)
        step_replies(e, interrupt);
    else if (e->generations && !engine_failure(e))
        step_whole_texts(e, interrupt);
    while (engine_failure(e) && e->generations)
        finish(e, e->generations, &e->failure);
}
