#include "engine/drafts/depth.h"

#include "base/memory.h"
#include "program/step.h"

/* One step that a driver or another program held up must not move the costs far. A cost that has come to forbid all
 * drafts is measured no more, so it drifts back to the usual one. */
static const double LEARNING_RATE = 0.15, GREATEST_SURPRISE = 0.3, DRIFT = 0.002;
static const double LEAST_ROW_COST = 0.02, MOST_ROW_COST = 3;

static double surprise(double measured, double expected)
{
    return fmax(fmin(log(measured / expected), GREATEST_SURPRISE), -GREATEST_SURPRISE);
}

static void drift(double *cost, double usual)
{
    *cost -= DRIFT * fmax(*cost - usual, 0);
}

/* How much the logarithm of a step's time depends on that of the row's cost. */
static double share_of_arithmetic(step_costs costs, size_t rows)
{
    return 1 - 1 / (1 + pow(costs.row * (double)rows, 2));
}

void step_timer_note(step_timer *timer, size_t sequences, size_t rows, double seconds)
{
    step_costs *costs = &timer->measured;
    if (timer->rows > 0 && rows > 0 && rows != timer->rows && sequences == timer->sequences) {
        const double before = step_cost(*costs, timer->rows), after = step_cost(*costs, rows);
        const double slope = share_of_arithmetic(*costs, rows) - share_of_arithmetic(*costs, timer->rows);
        const double change = surprise(seconds / timer->seconds, after / before) * slope / (slope * slope + 0.05);
        costs->row = fmax(fmin(costs->row * exp(LEARNING_RATE * change), MOST_ROW_COST), LEAST_ROW_COST);
    } else {
        drift(&costs->row, timer->usual.row);
    }
    drift(&costs->draft_step, timer->usual.draft_step);
    timer->sequences = sequences;
    timer->rows = seconds > 0 ? rows : 0;
    timer->seconds = seconds;
}

void step_timer_note_draft(step_timer *timer, double seconds)
{
    step_costs *costs = &timer->measured;
    if (timer->rows > 0)
        costs->draft_step *=
            exp(surprise(seconds / timer->seconds * step_cost(*costs, timer->rows), costs->draft_step) / 2);
}

/* GPUs record each shape of step once, and the CPU's tiles hold multiples of four. */
static bool is_usual_shape(size_t rows)
{
    return rows <= 8 || rows % 4 == 0;
}

static float next_chance(const draft_offer *offer)
{
    return offer->depth < MIN_OF(offer->draft->count, offer->most) ? offer->draft->chances[offer->depth] : 0;
}

static draft_offer *likeliest(draft_offer *offers, size_t count)
{
    draft_offer *best = offers;
    for (draft_offer *offer = offers; offer < offers + count; offer++)
        best = next_chance(offer) > next_chance(best) ? offer : best;
    return next_chance(best) > 0 ? best : NULL;
}

double depth_choose(draft_offer *offers, size_t count, size_t rows, size_t room, step_costs costs)
{
    for (size_t i = 0; i < count; i++)
        offers[i].depth = 0;
    draft_offer *order[STEP_MAX_SEQUENCES], *next = likeliest(offers, count);
    size_t added = 0, chosen = 0;
    double tokens = (double)count, best_rate = tokens / step_cost(costs, rows);
    while (next && added < room) {
        tokens += next_chance(next);
        next->depth++;
        order[added++] = next;
        next = likeliest(offers, count);
        const double rate = tokens / step_cost(costs, rows + added);
        if (rate > best_rate && (!next || is_usual_shape(rows + added))) {
            best_rate = rate;
            chosen = added;
        }
    }
    while (added > chosen)
        order[--added]->depth--;
    return best_rate;
}
