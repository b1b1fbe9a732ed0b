/* The choice of depth, on a made-up device whose steps take a known time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/random.h"
#include "engine/drafts/depth.h"

static const step_costs USUAL = {0.33, 0.2};

static draft with_odds(float odds)
{
    draft made = {0};
    for (; made.count < MOST_DRAFTED; made.count++)
        made.chances[made.count] = draft_last_chance(&made) * odds;
    return made;
}

static size_t depth_for(float odds, step_costs costs)
{
    const draft made = with_odds(odds);
    draft_offer offer = {&made, MOST_DRAFTED, 0};
    depth_choose(&offer, 1, 1, 63, costs);
    return offer.depth;
}

static void depth_follows_odds_and_cost_down_to_zero(void **state)
{
    (void)state;
    assert_int_equal(depth_for(0.1F, USUAL), 0);
    assert_int_equal(depth_for(0.3F, USUAL), 1);
    assert_int_equal(depth_for(0.9F, (step_costs){3, 0}), 0);
    assert_int_equal(depth_for(0.99F, (step_costs){0.02, 0}), MOST_DRAFTED);
}

static void the_likeliest_guesses_get_the_room(void **state)
{
    (void)state;
    const draft good = with_odds(0.99F), poor = with_odds(0.5F);
    draft_offer offers[] = {{&poor, MOST_DRAFTED, 0}, {&good, MOST_DRAFTED, 0}, {&good, 2, 0}};
    depth_choose(offers, 3, 3, 9, (step_costs){0.02, 0});
    assert_true(offers[0].depth == 0 && offers[1].depth == 7 && offers[2].depth == 2);
}

/* The context grows, times vary by a tenth, and one step in twenty is held up. */
static void the_cost_of_a_row_is_learnt(void **state)
{
    (void)state;
    static const double true_costs[] = {0.06, 0.2, 0.9};
    for (uint64_t device = 0; device < 3; device++) {
        step_timer timer = {USUAL, USUAL, 0, 0, 0};
        for (uint64_t i = 0; i < 400; i++) {
            const size_t rows = 1 + random_at(device, 3 * i) % 2 * (random_at(device, 3 * i + 1) % 12);
            const uint64_t luck = random_at(device, 3 * i + 2) % 100;
            const double slowness = (1 + (double)i / 200) * (luck < 5 ? 10 : 0.95 + (double)luck / 1000);
            step_timer_note(&timer, 1, rows, slowness * step_cost((step_costs){true_costs[device], 0}, rows));
        }
        assert_in_range(100 * timer.measured.row / true_costs[device], 65, 150);
    }
}

static void costs_that_forbid_all_drafts_do_not_last(void **state)
{
    (void)state;
    step_timer timer = {USUAL, {1, 3}, 0, 0, 0};
    for (int i = 0; i < 2000; i++)
        step_timer_note(&timer, 1, 1, 0.01);
    assert_true(timer.measured.row < 0.4 && timer.measured.draft_step < 0.3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(depth_follows_odds_and_cost_down_to_zero),
        cmocka_unit_test(the_likeliest_guesses_get_the_room),
        cmocka_unit_test(the_cost_of_a_row_is_learnt),
        cmocka_unit_test(costs_that_forbid_all_drafts_do_not_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
