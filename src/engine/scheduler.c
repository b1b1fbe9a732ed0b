/* Requests, and the choice of what goes into each step. */
#include "base/memory.h"
#include "base/os.h"
#include "engine/engine_state.h"
#include "engine/reply_stream.h"
#include "engine/sampler.h"

/* A step takes only this many prompt tokens while others generate, so that their text keeps coming. */
enum { SHARED_STEP_PROMPT_TOKENS = 48 };

struct generation {
    generation *next;
    engine_request options; /* of what it points to, only the callbacks and `user` are still valid */
    sampler *sampler;
    reply_stream *reply;
    strbuf piece, text;

    token_list tokens; /* the prompt, then the reply */
    size_t token_limit;
    kv_sequence *sequence; /* NULL while it waits for one */
    size_t stepping;       /* its tokens in the step at hand */
    size_t output;         /* its row of that step's logits, if all its tokens are in */

    burro_result result;
    double started_at, first_token_at;
};

static void destroy(generation *g)
{
    sampler_destroy(g->sampler);
    reply_stream_destroy(g->reply);
    strbuf_free(&g->piece);
    strbuf_free(&g->text);
    free(g->tokens.items);
    free(g);
}

static burro_status prepare(generation *g, size_t vocabulary, burro_error *err)
{
    const burro_request *request = &g->options.request;
    TRY(sampler_create(&request->sampling, vocabulary, &g->sampler, err));
    TRY(reply_stream_create(request->stop, request->stop_count, &g->reply, err));
    ARRAY_RESERVE(g->tokens.items, g->tokens.capacity, request->prompt_count);
    for (size_t i = 0; i < request->prompt_count; i++) {
        g->tokens.items[g->tokens.count++] = request->prompt[i];
        sampler_accept(g->sampler, request->prompt[i]);
    }
    g->result.prompt_tokens = request->prompt_count;
    return BURRO_OK;
}

burro_status engine_start(engine *e, const engine_request *request, generation **out, burro_error *err)
{
    const burro_request *asked = &request->request;
    size_t context = e->description.context_length;
    if (asked->context > 0)
        context = MIN_OF(context, (uint64_t)asked->context);
    TRY(engine_check_tokens(e, asked->prompt, asked->prompt_count, context, 1, err));

    generation *g = xcalloc(1, sizeof *g);
    g->options = *request;
    g->token_limit =
        asked->max_tokens > 0 ? MIN_OF(context, asked->prompt_count + (uint64_t)asked->max_tokens) : context;
    const burro_status status = prepare(g, e->description.vocabulary, err);
    if (status != BURRO_OK) {
        destroy(g);
        return status;
    }
    generation **end = &e->generations;
    while (*end)
        end = &(*end)->next;
    *out = *end = g;
    return BURRO_OK;
}

/* Returns false if the receiver wants no more. */
static bool send_text(generation *g)
{
    const burro_request *request = &g->options.request;
    const bool wanted =
        g->text.size == 0 || !request->on_text || request->on_text(request->user, g->text.data, g->text.size);
    strbuf_truncate(&g->text, 0);
    return wanted;
}

static void finish(engine *e, generation *g, burro_finish reason, const burro_error *err)
{
    generation **link = &e->generations;
    while (*link != g)
        link = &(*link)->next;
    *link = g->next;
    if (g->sequence)
        g->sequence->in_use = false;
    g->result.finish = reason;
    g->options.on_finish(g->options.request.user, &g->result, g->tokens.items, g->tokens.count, err);
    destroy(g);
}

void engine_cancel(engine *e, generation *g)
{
    finish(e, g, BURRO_FINISH_CANCELLED, NULL);
}

bool engine_is_busy(const engine *e)
{
    return e->generations != NULL;
}

static bool claim_sequence(engine *e, generation *g)
{
    /* The last token always runs, for its logits. */
    g->sequence = kv_cache_claim(&e->cache, g->tokens.items, g->tokens.count - 1);
    g->result.cached_tokens = g->sequence ? g->sequence->length : 0;
    g->started_at = os_seconds();
    return g->sequence != NULL;
}

static size_t tokens_left(const generation *g)
{
    return g->tokens.count - g->sequence->length;
}

static void add_to_step(engine *e, generation *g, size_t count)
{
    step *batch = &e->runner.batch;
    burro_error err;
    if (kv_cache_make_room(&e->cache, g->sequence, count, &err) != BURRO_OK) {
        finish(e, g, BURRO_FINISH_CANCELLED, &err);
        return;
    }
    const size_t position = g->sequence->length;
    g->stepping = count;
    g->output = batch->rows[ROWS_OUTPUTS].count;
    step_add(batch, g->sequence->pages, position, g->tokens.items + position, count, count == tokens_left(g));
}

/* If a reply finds no page for its next token, the newest request pays: it has the least to lose. */
static void make_room_for_replies(engine *e)
{
    burro_error err;
    for (generation *g = e->generations; g;) {
        if (!g->sequence || tokens_left(g) > 1 || kv_cache_make_room(&e->cache, g->sequence, 1, &err) == BURRO_OK) {
            g = g->next;
            continue;
        }
        generation *newest = g;
        for (generation *later = g->next; later; later = later->next)
            newest = later->sequence && later->sequence->page_count > 0 ? later : newest;
        finish(e, newest, BURRO_FINISH_CANCELLED, &err);
        g = e->generations;
    }
}

/* Requests with a single token to run all go in; prompts take what is left, oldest first. */
static void fill_step(engine *e)
{
    const step_rows *rows = &e->runner.batch.rows[ROWS_TOKENS];
    step_clear(&e->runner.batch);
    for (generation *g = e->generations, *next = NULL; g; g = next) {
        next = g->next;
        g->stepping = 0;
        if ((g->sequence || claim_sequence(e, g)) && tokens_left(g) == 1)
            add_to_step(e, g, 1);
    }
    const size_t most = rows->count > 0 ? rows->count + SHARED_STEP_PROMPT_TOKENS : STEP_MAX_TOKENS;
    for (generation *g = e->generations, *next = NULL; g && rows->count < most; g = next) {
        next = g->next;
        if (g->sequence && g->stepping == 0)
            add_to_step(e, g, MIN_OF(tokens_left(g), most - rows->count));
    }
}

static void take_token(engine *e, generation *g, int32_t token)
{
    const double now = os_seconds();
    if (g->result.generated_tokens++ == 0)
        g->first_token_at = now;
    g->result.prompt_seconds = g->first_token_at - g->started_at;
    g->result.generate_seconds = now - g->first_token_at;

    const bool ended = !g->options.ignore_end && tokenizer_is_end(e->tokenizer, token);
    bool stopped = false;
    if (!ended) {
        ARRAY_RESERVE(g->tokens.items, g->tokens.capacity, g->tokens.count + 1);
        g->tokens.items[g->tokens.count++] = token;
        sampler_accept(g->sampler, token);
        strbuf_truncate(&g->piece, 0);
        tokenizer_append_piece(e->tokenizer, token, &g->piece);
        stopped = reply_stream_push(g->reply, strbuf_view(&g->piece), &g->text);
    }
    const bool over = ended || stopped || g->tokens.count == g->token_limit;
    if (over && !stopped)
        reply_stream_flush(g->reply, &g->text);
    if (!send_text(g))
        finish(e, g, BURRO_FINISH_CANCELLED, NULL);
    else if (over)
        finish(e, g, ended || stopped ? BURRO_FINISH_STOP : BURRO_FINISH_LENGTH, NULL);
}

void engine_step(engine *e, engine_interrupt interrupt)
{
    make_room_for_replies(e);
    fill_step(e);
    if (!runner_run(&e->runner, (backend_interrupt){interrupt.requested, interrupt.user}))
        return;
    for (generation *g = e->generations, *next = NULL; g; g = next) {
        next = g->next;
        if (g->stepping == 0)
            continue;
        kv_cache_append(&e->cache, g->sequence, g->tokens.items + g->sequence->length, g->stepping);
        if (tokens_left(g) > 0)
            continue;
        const int32_t token = sampler_pick(g->sampler, runner_logits(&e->runner, g->output));
        if (token >= 0) {
            take_token(e, g, token);
            continue;
        }
        burro_error err;
        error_write(&err, BURRO_CORRUPT,
                    "the model computed something that is not a number, so its weights are damaged; download it again");
        finish(e, g, BURRO_FINISH_CANCELLED, &err);
    }
}
