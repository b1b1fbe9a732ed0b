/* How many drafted tokens a step should check: as many as give the most tokens for its time. */
#pragma once

#include <math.h>

#include "engine/drafts/draft.h"

/* Times count in steps of one row. */
typedef struct {
    double row;        /* the arithmetic of a row, over the reading of the weights */
    double draft_step; /* of a draft model */
} step_costs;

/* Reading and arithmetic overlap, so the first few rows are nearly free, and later ones cost all of their arithmetic.
 */
static inline double step_cost(step_costs costs, size_t rows)
{
    const double arithmetic = costs.row * (double)rows;
    return sqrt((1 + arithmetic * arithmetic) / (1 + costs.row * costs.row));
}

/* Learns the costs from steps that follow each other, since only those have the same context and the same load on the
 * machine. */
typedef struct {
    step_costs usual, measured;
    size_t sequences, rows; /* of the last step; no rows if it says nothing */
    double seconds;
} step_timer;

void step_timer_note(step_timer *timer, size_t sequences, size_t rows, double seconds);
void step_timer_note_draft(step_timer *timer, double seconds);

typedef struct {
    const draft *draft;
    size_t most, depth;
} draft_offer;

/* For a step that has `rows` without drafts, and room for `room` more. Sets each `depth`, and returns the tokens that
 * the step should give for each unit of time. */
double depth_choose(draft_offer *offers, size_t count, size_t rows, size_t room, step_costs costs);
