#include "engine/generation.h"

#include "backends/pool.h"
#include "base/memory.h"
#include "base/os.h"
#include "engine/engine_state.h"

static void destroy(generation *g)
{
    sampler_destroy(g->sampler);
    token_filter_destroy(g->filter);
    free(g->spelled.items);
    reply_stream_destroy(g->reply);
    free(g->logprobs);
    free(g->processed);
    strbuf_free(&g->piece);
    strbuf_free(&g->text);
    free(g->tokens.items);
    free(g);
}

/* Control tokens are hidden, but for those that a mark or a stop string needs. */
static burro_status find_spelled(generation *g, const tokenizer *tok, size_t stop_count, burro_error *err)
{
    const reply_options *reply = &g->options.reply;
    for (size_t i = 0; i < stop_count; i++)
        TRY(tokenizer_encode(tok, str_from(g->options.request.stop[i]), BURRO_TOKENIZE_SPECIAL, &g->spelled, err));
    for (size_t i = 0; i < reply->mark_count; i++)
        TRY(tokenizer_encode(tok, str_from(reply->marks[i]), BURRO_TOKENIZE_SPECIAL, &g->spelled, err));
    size_t kept = 0;
    for (size_t i = 0; i < g->spelled.count; i++) {
        const int32_t token = g->spelled.items[i];
        if (tokenizer_control_spelling(tok, token).size > 0 && !tokenizer_is_end(tok, token))
            g->spelled.items[kept++] = token;
    }
    g->spelled.count = kept;
    return BURRO_OK;
}

static burro_status prepare(generation *g, const engine_description *model, burro_error *err)
{
    const burro_request *request = &g->options.request;
    const reply_options *reply = &g->options.reply;
    if (reply->top_logprobs > LIMIT_TOP_LOGPROBS)
        return error_set(err, BURRO_INVALID, "top_logprobs must be between 0 and %d", LIMIT_TOP_LOGPROBS);
    TRY(sampler_create(&request->sampling, model->vocabulary, &g->sampler, err));
    TRY(sampler_set_biases(g->sampler, reply->biases, reply->bias_count, err));
    if (reply->processor.process)
        g->processed = xcalloc(model->vocabulary, sizeof *g->processed);
    const size_t stop_count = reply->grammar && !reply->stops_in_grammar ? 0 : request->stop_count;
    TRY(reply_stream_create(request->stop, stop_count, &g->reply, err));
    TRY(find_spelled(g, model->tokenizer, stop_count, err));
    if (reply->grammar) {
        g->filter = token_filter_create(reply->grammar, model->tokenizer, &g->spelled);
        sampler_set_filter(g->sampler, g->filter);
    }
    ARRAY_RESERVE(g->tokens.items, g->tokens.capacity, request->prompt_count);
    for (size_t i = 0; i < request->prompt_count; i++) {
        g->tokens.items[g->tokens.count++] = request->prompt[i];
        if (!reply->spares_prompt)
            sampler_accept(g->sampler, request->prompt[i]);
    }
    g->result.prompt_tokens = request->prompt_count;
    return BURRO_OK;
}

burro_status generation_create(const engine *e, const engine_request *request, size_t context, generation **out,
                               burro_error *err)
{
    const burro_request *asked = &request->request;
    generation *g = xcalloc(1, sizeof *g);
    g->options = *request;
    g->context = context;
    g->token_limit =
        asked->max_tokens > 0 ? MIN_OF(context, asked->prompt_count + (uint64_t)asked->max_tokens) : context;
    g->result.finish = BURRO_FINISH_CANCELLED;
    const burro_status status = prepare(g, &e->description, err);
    if (status == BURRO_OK)
        *out = g;
    else
        destroy(g);
    return status;
}

kv_claim generation_claim(const generation *g, const tokenizer *tok)
{
    prompt_outline outline = {.length = g->result.prompt_tokens};
    for (size_t i = 0; i < outline.length; i++) {
        if (!tokenizer_is_end(tok, g->tokens.items[i]))
            continue;
        outline.previous_end = outline.last_end;
        outline.last_end = i + 1;
        outline.first_end = outline.first_end > 0 ? outline.first_end : i + 1;
    }
    const bool is_seeded = g->options.request.sampling.seed != -1;
    return (kv_claim){g->tokens.items, g->tokens.count - 1, is_seeded, g->options.checkpoints, outline};
}

size_t generation_most_drafted(const generation *g)
{
    const int asked = g->options.most_drafted;
    if (asked < 0 || g->result.generated_tokens == 0)
        return 0;
    return MIN_OF(asked > 0 ? (size_t)asked : MOST_DRAFTED, g->token_limit - g->tokens.count - 1);
}

void generation_finish(generation *g, const burro_error *err)
{
    g->options.on_finish(g->options.request.user, &g->result, g->tokens.items, g->tokens.count, err);
    destroy(g);
}

/* Returns false if the receiver wants no more. */
static bool send_text(generation *g, bool is_last)
{
    if (g->text.size == 0 && !is_last)
        return true;
    const burro_request *request = &g->options.request;
    const reply_piece piece = {strbuf_view(&g->text), g->logprobs, g->logprob_count, reply_stream_stop(g->reply),
                               g->counts};
    bool wanted = true;
    if (g->options.reply.on_piece)
        wanted = g->options.reply.on_piece(request->user, &piece);
    else if (request->on_text && piece.text.size > 0)
        wanted = request->on_text(request->user, piece.text.data, piece.text.size);
    strbuf_truncate(&g->text, 0);
    g->logprob_count = 0;
    return wanted;
}

static str_view piece_of(generation *g, const tokenizer *tok, int32_t token)
{
    for (size_t i = 0; i < g->spelled.count; i++)
        if (g->spelled.items[i] == token)
            return tokenizer_control_spelling(tok, token);
    strbuf_truncate(&g->piece, 0);
    tokenizer_append_piece(tok, token, &g->piece);
    return strbuf_view(&g->piece);
}

/* Tokens that hold nothing but a stop string's bytes are no part of the reply. */
static void drop_logprobs_of_stop(generation *g, const tokenizer *tok)
{
    size_t kept = 0;
    for (size_t size = 0; kept < g->logprob_count && size < g->text.size; kept++)
        size += piece_of(g, tok, g->logprobs[kept].chosen.token).size;
    g->logprob_count = kept;
}

/* Returns whether the reply has stopped with it. */
static bool append_token(generation *g, const tokenizer *tok, int32_t token)
{
    ARRAY_RESERVE(g->tokens.items, g->tokens.capacity, g->tokens.count + 1);
    g->tokens.items[g->tokens.count++] = token;
    g->logprob_count += g->options.reply.wants_logprobs;
    sampler_accept(g->sampler, token);
    if (reply_stream_push(g->reply, piece_of(g, tok, token), &g->text)) {
        drop_logprobs_of_stop(g, tok);
        return true;
    }
    if (g->filter)
        token_filter_accept(g->filter, token);
    return g->filter && token_filter_is_over(g->filter);
}

static void take_token(engine *e, generation *g, int32_t token)
{
    const double now = os_seconds();
    if (g->result.generated_tokens++ == 0)
        g->first_token_at = now;
    g->result.prompt_seconds = g->first_token_at - g->started_at;
    g->result.generate_seconds = now - g->first_token_at;

    const bool ended = !g->options.ignore_end && tokenizer_is_end(e->tokenizer, token);
    const bool stopped = ended || append_token(g, e->tokenizer, token);
    const bool over = stopped || g->tokens.count == g->token_limit;
    if (over)
        reply_stream_flush(g->reply, &g->text);
    const bool is_wanted = send_text(g, over);
    g->is_over = over || !is_wanted;
    if (over && is_wanted)
        g->result.finish = stopped ? BURRO_FINISH_STOP : BURRO_FINISH_LENGTH;
}

static burro_status explain_no_token(const engine *e, generation *g, burro_error *err)
{
    if (g->filter && token_filter_list(g->filter).count == 0)
        return error_set(err, BURRO_UNSUPPORTED,
                         "the model's vocabulary cannot spell what the schema needs next; use another model");
    if (g->processed)
        return error_set(err, BURRO_INVALID,
                         "the logits processor left no token to pick, or a logit that is not a number");
    if (e->whereabouts.uses_gpu)
        return error_set(err, BURRO_CORRUPT,
                         "the model computed something that is not a number on %s; if it does so on the device cpu "
                         "too, its weights are damaged, so download it again",
                         e->whereabouts.device);
    return error_set(err, BURRO_CORRUPT, GENERATION_DAMAGED_WEIGHTS);
}

/* On a copy, so that log-probabilities stay the model's own. */
static burro_status process_logits(const engine *e, generation *g, const float *logits, burro_error *err)
{
    const burro_logits_processor *processor = &g->options.reply.processor;
    memcpy(g->processed, logits, e->description.vocabulary * sizeof *logits);
    if (!processor->process(&(burro_logits_row){processor->user, g->tokens.items, g->tokens.count, g->processed}))
        return error_set(err, BURRO_INVALID, "the logits processor was interrupted or has failed");
    return BURRO_OK;
}

/* Leaves the token's log-probabilities, if they are wanted, just past the end of the list. */
static burro_status pick_token(engine *e, generation *g, size_t output, int32_t *token, burro_error *err)
{
    const reply_options *reply = &g->options.reply;
    const shortlist *likeliest = reply->wants_logprobs || g->processed ? NULL : runner_shortlist(&e->runner, output);
    if (likeliest && sampler_pick_listed(g->sampler, likeliest, token))
        return BURRO_OK;
    float *logits = NULL;
    TRY(runner_logits(&e->runner, output, &logits, err));
    if (g->processed)
        TRY(process_logits(e, g, logits, err));
    *token = sampler_pick(g->sampler, g->processed ? g->processed : logits);
    if (*token >= 0 && reply->wants_logprobs) {
        ARRAY_RESERVE(g->logprobs, g->logprob_capacity, g->logprob_count + 1);
        if (!log_probabilities_find(logits, e->description.vocabulary, *token, reply->top_logprobs,
                                    &g->logprobs[g->logprob_count]))
            *token = -1;
    }
    return BURRO_OK;
}

typedef struct {
    engine *e;
    generation *const *ready;
    size_t count;
} picking;

/* A logits processor is its caller's code, and stays on the engine's thread. */
static void pick_some(void *context, const pool_thread *thread)
{
    const picking *job = context;
    for (size_t i = 0; pool_next_uneven_task(thread, job->count, &i);) {
        generation *g = job->ready[i];
        burro_error unused;
        g->has_picked = !g->processed && pick_token(job->e, g, g->output, &g->picked, &unused) == BURRO_OK;
    }
}

void generation_pick_together(engine *e, generation *const *ready, size_t count)
{
    pool *threads = runner_threads(&e->runner);
    if (threads && count > 1)
        pool_run(threads, pick_some, &(picking){e, ready, count});
}

burro_status generation_take_token(engine *e, generation *g, size_t output, burro_error *err)
{
    int32_t token = g->picked;
    if (!g->has_picked)
        TRY(pick_token(e, g, output, &token, err));
    g->has_picked = false;
    if (g->filter)
        TRY(token_filter_check(g->filter, err));
    if (token < 0)
        return explain_no_token(e, g, err);
    take_token(e, g, token);
    if (!g->is_over && e->speculation.is_on && g->options.most_drafted >= 0)
        speculation_follow(e, g, output);
    return BURRO_OK;
}
