#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/limits.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "engine/reply_stream.h"

#include <cmocka.h>

enum { MAX_STOPS = 3 };

static size_t random_below(size_t bound)
{
    static unsigned short state[3] = {1, 2, 3};
    return (size_t)nrand48(state) % bound;
}

/* Few symbols, so that stop strings overlap themselves and each other. The last four are broken UTF-8. */
static char *random_text(size_t most_symbols, bool broken)
{
    static const char *const symbols[] = {"a", "a", "a", "b", "b", "é", "€", "😀", "\xe2\x82", "\x80", "\xf0", "\xff"};
    strbuf text = {0};
    strbuf_append(&text, str_from(""));
    for (size_t left = random_below(most_symbols + 1); left > 0; left--)
        strbuf_append(&text, str_from(symbols[random_below(COUNT_OF(symbols) - (broken ? 0 : 4))]));
    return text.data;
}

/* The definition, computed slowly on the whole reply. */
static bool cut_at_first_stop(strbuf *text, char *const *stops, size_t stop_count)
{
    for (size_t end = 1; end <= text->size; end++) {
        size_t longest = 0;
        for (size_t i = 0; i < stop_count; i++)
            if (str_ends_with((str_view){text->data, end}, str_from(stops[i])))
                longest = MAX_OF(longest, strlen(stops[i]));
        if (longest > 0) {
            strbuf_truncate(text, end - longest);
            return true;
        }
    }
    return false;
}

static reply_stream *create(const char *const *stops, size_t count)
{
    reply_stream *stream = NULL;
    burro_error err;
    assert_int_equal(reply_stream_create(stops, count, &stream, &err), BURRO_OK);
    return stream;
}

static void assert_valid_utf8(str_view text)
{
    strbuf repaired = {0};
    utf8_append_repaired(&repaired, text);
    assert_true(str_equal(strbuf_view(&repaired), text));
    strbuf_free(&repaired);
}

static void any_cutting_gives_the_same_text(void **state)
{
    (void)state;
    for (int trial = 0; trial < 10000; trial++) {
        char *reply = random_text(40, trial % 2), *stops[MAX_STOPS];
        const size_t stop_count = random_below(MAX_STOPS + 1), longest_piece = 1 + random_below(12);
        for (size_t i = 0; i < stop_count; i++)
            stops[i] = random_text(7, false);
        strbuf expected = {0}, sent = {0};
        utf8_append_repaired(&expected, str_from(reply));
        const bool should_stop = cut_at_first_stop(&expected, stops, stop_count);

        reply_stream *stream = create((const char *const *)stops, stop_count);
        bool stopped = false;
        for (str_view rest = str_from(reply); rest.size > 0 && !stopped;) {
            const size_t size = random_below(MIN_OF(longest_piece, rest.size) + 1), before = sent.size;
            stopped = reply_stream_push(stream, (str_view){rest.data, size}, &sent);
            assert_valid_utf8(str_skip(strbuf_view(&sent), before));
            rest = str_skip(rest, size);
        }
        reply_stream_flush(stream, &sent);
        assert_int_equal(stopped, should_stop);
        assert_true(str_equal(strbuf_view(&sent), strbuf_view(&expected)));

        reply_stream_destroy(stream);
        strbuf_free(&expected);
        strbuf_free(&sent);
        for (size_t i = 0; i < stop_count; i++)
            free(stops[i]);
        free(reply);
    }
}

static void text_is_held_no_longer_than_it_must_be(void **state)
{
    (void)state;
    const char *const steps[][2] = {{"a <", "a "}, {"/", "a "}, {"<\xe2\x82", "a </"}, {"\xac", "a </<€"}};
    reply_stream *stream = create((const char *[]){"</s>"}, 1);
    strbuf sent = {0};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        assert_false(reply_stream_push(stream, str_from(steps[i][0]), &sent));
        assert_string_equal(sent.data, steps[i][1]);
    }
    reply_stream_destroy(stream);
    strbuf_free(&sent);
}

/* Matching afresh at each byte would take hours on this. */
static void the_longest_stop_string_works_and_a_longer_is_refused(void **state)
{
    (void)state;
    char *stop = xcalloc(LIMIT_STOP_BYTES + 1, 1);
    memset(stop, 'a', LIMIT_STOP_BYTES - 1);
    stop[LIMIT_STOP_BYTES - 1] = 'b';
    const char *stops[LIMIT_STOP_STRINGS + 1] = {stop, "c"};

    reply_stream *stream = create(stops, 1);
    strbuf sent = {0};
    for (int i = 0; i < LIMIT_STOP_BYTES / 2; i++)
        assert_false(reply_stream_push(stream, str_from("aaaa"), &sent));
    assert_true(reply_stream_push(stream, str_from("b"), &sent));
    assert_int_equal(sent.size, LIMIT_STOP_BYTES + 1);
    reply_stream_destroy(stream);

    burro_error err;
    assert_int_equal(reply_stream_create(stops, 2, &stream, &err), BURRO_TOO_LARGE);
    assert_int_equal(reply_stream_create(stops, COUNT_OF(stops), &stream, &err), BURRO_TOO_LARGE);
    strbuf_free(&sent);
    free(stop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_cutting_gives_the_same_text),
        cmocka_unit_test(text_is_held_no_longer_than_it_must_be),
        cmocka_unit_test(the_longest_stop_string_works_and_a_longer_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
