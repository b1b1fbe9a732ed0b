#include "engine/drafts/speculation.h"

#include <strings.h>

#include "base/memory.h"
#include "base/settings.h"
#include "engine/drafts/draft_model.h"
#include "engine/engine_state.h"
#include "engine/generation.h"
#include "program/cost.h"

/* A card's spare arithmetic makes rows cheap. Each row of a mixture wakes other experts. */
static const double HOST_ROW_COST = 0.33, CARD_ROW_COST = 0.15, EXPERTS_ROW_COST = 0.35;

/* A draft model that seems larger is still tried, so that it is measured. */
static const double LEAST_DRAFT_STEP_COST = 0.05, MOST_DRAFT_STEP_COST = 0.35;

/* A recurrent state cannot be cut back, so the right start of a wrong draft is computed again. */
static const double REPLAY_FACTOR = 1.3;

static const step_costs EAGER_COSTS = {.row = 0.05, .draft_step = 0.02};

enum { STEPS_AFTER_SHORTAGE = 32 };

static bool is_on_cards(const engine *e)
{
    bool is_so = true;
    for (size_t i = 0; i < e->runner.split.part_count; i++)
        is_so &= !e->runner.parts[i].backend || e->runner.parts[i].device.is_discrete;
    return is_so;
}

static double step_bytes(const engine *e)
{
    const program *p = &e->model.program;
    double bytes = 0;
    for (size_t i = 0; i < p->op_count; i++)
        bytes += op_cost_of(p, &p->ops[i], (step_shape){1, 0, 1}).bytes;
    return bytes;
}

static step_costs usual_costs(const engine *e)
{
    const engine *drafter = e->speculation.drafter;
    const double row = is_on_cards(e) ? CARD_ROW_COST : HOST_ROW_COST;
    step_costs costs = {row + (e->model.program.experts > 0 ? EXPERTS_ROW_COST : 0), 1};
    if (drafter)
        costs.draft_step = MIN_OF(LEAST_DRAFT_STEP_COST + step_bytes(drafter) / step_bytes(e), MOST_DRAFT_STEP_COST);
    return costs;
}

static burro_status read_setting(speculation *s, burro_error *err)
{
    char *setting = setting_read("BURRO_SPECULATION");
    s->is_eager = setting && strcasecmp(setting, "eager") == 0;
    s->has_fixed_costs = s->is_eager || (setting && strcasecmp(setting, "fixed") == 0);
    s->is_on = !setting || s->has_fixed_costs || strcasecmp(setting, "on") == 0;
    burro_status status = BURRO_OK;
    if (!s->is_on && strcasecmp(setting, "off") != 0)
        status =
            error_set(err, BURRO_INVALID, "BURRO_SPECULATION is \"%s\"; set it to on, off, fixed or eager", setting);
    free(setting);
    return status;
}

static burro_status open_drafter(engine *e, const placement_options *options, burro_error *err)
{
    TRY(draft_model_open(e, options, err));
    const engine *drafter = e->speculation.drafter;
    const bool reads_disk = drafter->runner.parts[PLAN_HOST].share.in_file.bytes > 0;
    if (!reads_disk && (is_on_cards(drafter) || !is_on_cards(e)))
        return BURRO_OK;
    draft_model_close(e);
    return error_set(err, BURRO_NO_MEMORY, "it does not fit in what is left of the %s",
                     reads_disk ? "memory" : "GPU's memory, and would be too slow on the CPU");
}

burro_status speculation_open(engine *e, const placement_options *options, burro_error *err)
{
    speculation *s = &e->speculation;
    TRY(read_setting(s, err));
    s->is_on &= !options->is_plain;
    burro_error refusal;
    s->is_head = !options->draft_path && e->model.program.hidden;
    if (s->is_on && (options->draft_path || s->is_head) && open_drafter(e, options, &refusal) != BURRO_OK)
        s->trouble = str_copy(str_from(refusal.message));
    return BURRO_OK;
}

void speculation_close(engine *e)
{
    engine_close(e->speculation.drafter);
    free(e->speculation.trouble);
}

void speculation_pause(engine *e)
{
    e->speculation.paused_steps = STEPS_AFTER_SHORTAGE;
}

bool speculation_give_up_drafter(engine *e)
{
    if (!e->speculation.drafter)
        return false;
    draft_model_close(e);
    e->speculation.trouble = str_copy(str_from("a request needed its memory"));
    return true;
}

static void add_clause(char **sentence, const char *start, const char *rest)
{
    char *longer = str_format("%s%s%s%s", *sentence ? *sentence : "", *sentence ? "; " : "", start, rest);
    free(*sentence);
    *sentence = longer;
}

void speculation_note_place(engine *e)
{
    speculation *s = &e->speculation;
    whereabouts *where = &e->whereabouts;
    s->timer.usual = s->timer.measured = s->is_eager ? EAGER_COSTS : usual_costs(e);
    if (s->trouble)
        add_clause(&where->notice,
                   s->is_head ? "the prediction head is not used: " : "the draft model is not used: ", s->trouble);
    if (s->drafter)
        add_clause(&where->summary, s->is_head ? "its prediction head is on " : "its draft model is on ",
                   s->drafter->whereabouts.device);
}

static void draft_from_grammar(const generation *g, draft *out)
{
    grammar_guess guesses[MOST_DRAFTED];
    const size_t count = token_filter_guess(g->filter, guesses, MOST_DRAFTED);
    for (size_t i = 0; i < count; i++)
        if (!draft_extend(out, &g->drafts.record, guesses[i].token,
                          guesses[i].is_forced ? GUESS_FORCED : GUESS_FITTING))
            break;
}

/* The drafts that cost next to nothing. Returns false if a step that was given up has left them already. */
static bool propose(engine *e, generation *g)
{
    request_drafts *own = &g->drafts;
    if (own->proposed_at == g->tokens.count)
        return false;
    draft_model_settle(e, g);
    own->proposed_at = g->tokens.count;
    for (draft *d = own->proposals; d < own->proposals + DRAFT_SOURCES; d++)
        d->count = d->confirmed = 0;
    lookup_draft(&own->lookup, &g->tokens, &own->record, &own->proposals[DRAFT_FROM_TEXT]);
    if (g->filter)
        draft_from_grammar(g, &own->proposals[DRAFT_FROM_GRAMMAR]);
    return true;
}

static draft_offer offer_of(const generation *g)
{
    const draft *all = g->drafts.proposals, *best = all;
    for (const draft *d = all + 1; d < all + DRAFT_SOURCES; d++)
        best = draft_worth(d) > draft_worth(best) ? d : best;
    return (draft_offer){best, generation_most_drafted(g), 0};
}

/* Where results depend on the shapes of steps, those of a request that should repeat must not depend on the clock, or
 * on what the draft model's cache holds. */
static bool must_repeat(const engine *e, const generation *first, size_t count)
{
    const burro_sampling *sampling = &first->options.request.sampling;
    return e->speculation.has_fixed_costs ||
           (count == 1 && !e->runner.is_batch_invariant && (sampling->seed != -1 || sampling->temperature <= 0));
}

void speculation_plan(engine *e, size_t rows, engine_interrupt interrupt)
{
    if (e->speculation.paused_steps > 0) {
        e->speculation.paused_steps--;
        return;
    }
    if (!e->speculation.is_on || rows == 0 || rows >= STEP_MAX_SEQUENCES)
        return;
    generation *stepping[STEP_MAX_SEQUENCES] = {0};
    draft_offer offers[STEP_MAX_SEQUENCES];
    bool is_fresh[STEP_MAX_SEQUENCES];
    size_t count = 0;
    for (generation *g = e->generations; g; g = g->next) {
        if (g->stepping == 0)
            continue;
        is_fresh[count] = generation_most_drafted(g) > 0 && propose(e, g);
        offers[count] = offer_of(g);
        stepping[count++] = g;
    }
    if (count == 0)
        return;
    const bool repeats = must_repeat(e, stepping[0], count);
    step_costs costs = repeats ? e->speculation.timer.usual : e->speculation.timer.measured;
    costs.row *= e->cache.has_states ? REPLAY_FACTOR : 1;
    const size_t room = STEP_MAX_SEQUENCES - rows;
    const draft_outlook outlook = {costs, rows, count, depth_choose(offers, count, rows, room, costs), repeats};
    if (e->speculation.drafter) {
        generation *asking[STEP_MAX_SEQUENCES];
        size_t asking_count = 0;
        for (size_t i = 0; i < count; i++) {
            const draft *known = offers[i].draft;
            if (is_fresh[i] &&
                (known->count == 0 || known->chances[0] < track_record_of_model(&stepping[i]->drafts.record)))
                asking[asking_count++] = stepping[i];
        }
        draft_model_run(e, asking, asking_count, outlook, interrupt);
        for (size_t i = 0; i < count; i++)
            offers[i] = offer_of(stepping[i]);
        depth_choose(offers, count, rows, room, costs);
    }
    for (size_t i = 0; i < count; i++) {
        stepping[i]->drafts.tokens = offers[i].draft->tokens;
        stepping[i]->drafts.depth = offers[i].depth;
    }
}

void speculation_follow(engine *e, generation *g, size_t output)
{
    request_drafts *own = &g->drafts;
    for (draft *d = own->proposals; d < own->proposals + DRAFT_SOURCES; d++)
        draft_judge(d, &own->record, g->tokens.items[g->tokens.count - 1]);
    lookup_follow(&own->lookup, &g->tokens);
    if (e->speculation.drafter && e->speculation.is_head && !head_states_add(&own->states, &e->runner, output))
        draft_model_release(e, g);
}

void speculation_end(engine *e, generation *g)
{
    draft_model_release(e, g);
    free(g->drafts.states.rows);
}
