#include "engine/drafts/draft.h"

/* How often each kind is right before a reply has shown better, which counts for as much as this many guesses. */
static const float USUAL_ODDS[GUESS_KINDS] = {
    [GUESS_FROM_MATCH] = 0.2F,
    0.35F,
    0.5F,
    0.55F,
    0.72F,
    0.85F,
    0.9F,
    0.95F,
    0.97F,
    [GUESS_FORCED] = 0.95F,
    [GUESS_FITTING] = 0.7F,
    [GUESS_FROM_MODEL] = 0.25F,
    0.4F,
    0.6F,
    0.8F,
    0.95F,
};
static const float USUAL_WEIGHT = 8, FADING = 1 - 1.0F / 64;

/* A draft model that has stopped paying is not asked again, so it gets the benefit of the doubt for longer. */
static const float HOPED_MODEL_ODDS = 0.8F, HOPED_WEIGHT = 12;

/* No device computes a row for less. */
static const float LEAST_USEFUL_CHANCE = 0.04F;

static float odds_of(struct guess_tally tally, float usual, float weight)
{
    return (tally.right + usual * weight) / (tally.made + weight);
}

static void count_guess(struct guess_tally *tally, bool is_right)
{
    *tally = (struct guess_tally){tally->right * FADING + (float)is_right, tally->made * FADING + 1};
}

bool draft_extend(draft *d, const track_record *record, int32_t token, guess_kind kind)
{
    const float chance = draft_last_chance(d) * odds_of(record->kinds[kind], USUAL_ODDS[kind], USUAL_WEIGHT);
    d->tokens[d->count] = token;
    d->kinds[d->count] = (uint8_t)kind;
    d->chances[d->count++] = chance;
    return d->count < MOST_DRAFTED && chance >= LEAST_USEFUL_CHANCE;
}

void draft_judge(draft *d, track_record *record, int32_t token)
{
    if (d->confirmed == d->count)
        return;
    const bool is_right = d->tokens[d->confirmed] == token;
    count_guess(&record->kinds[d->kinds[d->confirmed]], is_right);
    if (d->kinds[d->confirmed] >= GUESS_FROM_MODEL)
        count_guess(&record->from_model, is_right);
    d->confirmed = is_right ? d->confirmed + 1 : d->count;
}

float draft_worth(const draft *d)
{
    float worth = 0;
    for (size_t i = 0; i < d->count; i++)
        worth += d->chances[i];
    return worth;
}

float track_record_of_model(const track_record *record)
{
    return odds_of(record->from_model, HOPED_MODEL_ODDS, HOPED_WEIGHT);
}
