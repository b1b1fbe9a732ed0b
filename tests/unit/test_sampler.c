#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "engine/sampler.h"

#include <cmocka.h>

enum { VOCABULARY = 1000, PICKS = 50 };

static sampler *create(burro_sampling options)
{
    sampler *s = NULL;
    burro_error err;
    assert_int_equal(sampler_create(&options, VOCABULARY, &s, &err), BURRO_OK);
    return s;
}

static int32_t pick_once(burro_sampling options, float *logits)
{
    sampler *s = create(options);
    const int32_t token = sampler_pick(s, logits);
    sampler_destroy(s);
    return token;
}

static void every_way_to_be_greedy_takes_the_first_highest(void **state)
{
    (void)state;
    burro_sampling ways[] = {sampler_defaults(), sampler_defaults(), sampler_defaults(), sampler_defaults()};
    ways[0].temperature = 0;
    ways[1].temperature = -1;
    ways[2].top_k = 1;
    ways[3].top_p = -1;
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        for (int first = 0; first < VOCABULARY; first += 9) {
            float logits[VOCABULARY];
            for (int id = 0; id < VOCABULARY; id++)
                logits[id] = (float)MIN_OF(id, first) - 2000;
            assert_int_equal(pick_once(ways[way], logits), first);
        }
    }
}

static void a_broken_logit_is_noticed_anywhere(void **state)
{
    (void)state;
    const float broken[] = {NAN, -NAN, INFINITY};
    for (int id = 0; id < VOCABULARY; id++) {
        float logits[VOCABULARY] = {0};
        logits[id] = broken[id % 3];
        burro_sampling options = sampler_defaults();
        options.top_k = id % 5;
        assert_int_equal(pick_once(options, logits), -1);
    }
}

static void masked_tokens_are_never_picked(void **state)
{
    (void)state;
    burro_sampling options = sampler_defaults();
    options.temperature = INFINITY;
    options.typical_p = 0.9F;
    float logits[VOCABULARY];
    for (int id = 0; id < VOCABULARY; id++)
        logits[id] = -INFINITY;
    assert_int_equal(pick_once(options, logits), -1);
    logits[700] = logits[701] = -1e30F;
    for (options.seed = 0; options.seed < PICKS; options.seed++)
        assert_in_range(pick_once(options, logits), 700, 701);
}

static void pick_many(int64_t seed, bool accept, int32_t *tokens)
{
    burro_sampling options = sampler_defaults();
    options.seed = seed;
    sampler *s = create(options);
    for (int i = 0; i < PICKS; i++) {
        float logits[VOCABULARY] = {0};
        tokens[i] = sampler_pick(s, logits);
        if (accept)
            sampler_accept(s, tokens[i]);
    }
    sampler_destroy(s);
}

static void the_seed_alone_fixes_the_draws(void **state)
{
    (void)state;
    int32_t first[PICKS], second[PICKS];
    pick_many(0, true, first);
    pick_many(0, false, second);
    assert_memory_equal(first, second, sizeof first);
    pick_many(1, true, second);
    assert_memory_not_equal(first, second, sizeof first);
    pick_many(-1, true, first);
    pick_many(-1, true, second);
    assert_memory_not_equal(first, second, sizeof first);
}

/* With equal logits, a greedy pick is the lowest id that is not in the window. */
static void the_penalty_window_slides(void **state)
{
    (void)state;
    burro_sampling options = sampler_defaults();
    options.temperature = 0;
    options.presence_penalty = 1;
    options.repeat_last_n = 6;
    sampler *s = create(options);
    for (int i = 0; i < PICKS; i++) {
        float logits[VOCABULARY] = {0};
        assert_int_equal(sampler_pick(s, logits), i % 7);
        sampler_accept(s, i % 7);
    }
    sampler_destroy(s);
}

static void a_bad_option_is_named(void **state)
{
    (void)state;
    const char *const names[] = {"temperature", "repeat_penalty", "frequency_penalty", "repeat_last_n"};
    burro_sampling bad[] = {sampler_defaults(), sampler_defaults(), sampler_defaults(), sampler_defaults()};
    bad[0].temperature = NAN;
    bad[1].repeat_penalty = 0;
    bad[2].frequency_penalty = -INFINITY;
    bad[3].repeat_last_n = -2;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        sampler *s = NULL;
        burro_error err;
        assert_int_equal(sampler_create(&bad[i], VOCABULARY, &s, &err), BURRO_INVALID);
        assert_non_null(strstr(err.message, names[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_be_greedy_takes_the_first_highest),
        cmocka_unit_test(a_broken_logit_is_noticed_anywhere),
        cmocka_unit_test(masked_tokens_are_never_picked),
        cmocka_unit_test(the_seed_alone_fixes_the_draws),
        cmocka_unit_test(the_penalty_window_slides),
        cmocka_unit_test(a_bad_option_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
