#include "server/worker_job.h"

#include "base/json.h"
#include "base/memory.h"
#include "requests/embedding_job.h"
#include "requests/reply_job.h"

typedef struct {
    worker_state *worker;
    channel *client;
    const job *job;
    const engine_description *model;
    reply_job reply;
    embedding_job embedding;
    json_t *summary;
} work;

static json_t *describe_ceiling(engine_ceiling ceiling)
{
    return ceiling.limit
               ? json_pack("{so*ss}", "tokens_per_second", json_real(ceiling.tokens_per_second), "limit", ceiling.limit)
               : NULL;
}

/* Not as JSON, since writing and reading a list of numbers takes longer than tokenizing. */
static void queue_tokens(work *w, const token_list *tokens, size_t first)
{
    const size_t count = tokens->count - MIN_OF(first, tokens->count);
    const char *start = count > 0 ? (const char *)(tokens->items + first) : "";
    channel_queue(w->client, FRAME_TOKENS, (str_view){start, count * sizeof *tokens->items});
}

static void sum_up(work *w, const task_outcome *outcome)
{
    const burro_result *result = &outcome->result;
    if (w->job->wants_tokens)
        queue_tokens(w, &outcome->tokens, w->reply.input.start_tokens);
    // clang-format off
    json_object_update_new(w->summary, json_pack("{sb sI sI sI sI sf sf sf so* so* sO*}",
                           "hit_length", result->finish == BURRO_FINISH_LENGTH,
                           "cached_tokens", (json_int_t)result->cached_tokens,
                           "generated_tokens", (json_int_t)result->generated_tokens,
                           "drafted_tokens", (json_int_t)outcome->drafts.drafted,
                           "accepted_tokens", (json_int_t)outcome->drafts.accepted,
                           "prompt_seconds", result->prompt_seconds,
                           "generate_seconds", result->generate_seconds,
                           "ceiling_seconds", outcome->ceiling_seconds,
                           "prompt_ceiling", describe_ceiling(outcome->prompt_ceiling),
                           "reply_ceiling", describe_ceiling(outcome->reply_ceiling),
                           "stop", outcome->stop >= 0 ? json_array_get(w->reply.options.stop, (size_t)outcome->stop) : NULL));
    // clang-format on
}

static void queue_piece(void *client, json_t *piece)
{
    channel_queue_object(client, FRAME_PIECE, piece);
}

static burro_status generate(work *w, burro_error *err)
{
    engine_request request;
    TRY(reply_job_prepare(&w->reply, (piece_sink){queue_piece, w->client}, &request, err));
    task_outcome outcome;
    const burro_status status =
        engine_thread_generate(w->worker->engine, &request, w->job->wants_ceiling, w->client, &outcome, err);
    reply_writer_close(&w->reply.writer);
    if (status == BURRO_OK)
        sum_up(w, &outcome);
    free(outcome.tokens.items);
    return status;
}

static burro_status answer_prompt(work *w, size_t usual_context, burro_error *err)
{
    const prompt *input = &w->reply.input;
    TRY(reply_job_read(&w->reply, w->model, w->job, &w->worker->formats, usual_context, err));
    json_object_set_new(w->summary, "prompt_tokens", json_integer((json_int_t)input->tokens.count));
    json_object_set_new(w->summary, "dropped_messages", json_integer((json_int_t)input->dropped_messages));
    if (w->job->task == TASK_RENDER)
        json_object_set_new(w->summary, "text", json_from_text(strbuf_view(&input->text)));
    return w->job->task == TASK_REPLY ? generate(w, err) : BURRO_OK;
}

static burro_status embed(work *w, burro_error *err)
{
    engine_request request;
    TRY(embedding_job_prepare(&w->embedding, w->model, w->job, &request, err));
    embedding_job_sum_up(&w->embedding, w->summary);
    if (request.texts.count == 0)
        return BURRO_OK;
    task_outcome outcome;
    const burro_status status = engine_thread_generate(w->worker->engine, &request, false, w->client, &outcome, err);
    free(outcome.tokens.items);
    TRY(status);
    if (outcome.result.finish == BURRO_FINISH_CANCELLED)
        return error_set(err, BURRO_CANCELLED, "request canceled");
    const size_t count = embedding_job_finish(&w->embedding);
    channel_queue(w->client, FRAME_NUMBERS, (str_view){(const char *)w->embedding.results, count * sizeof(float)});
    return BURRO_OK;
}

static burro_status tokenize(work *w, burro_error *err)
{
    token_list *tokens = &w->reply.input.tokens;
    TRY(tokenizer_encode(w->model->tokenizer, json_text(w->job->raw_prompt), BURRO_TOKENIZE_SPECIAL, tokens, err));
    if (tokens->count > LIMIT_LISTED_TOKENS)
        return error_set(err, BURRO_TOO_LARGE,
                         "the text has %zu tokens, and a reply lists at most %d; send it in parts", tokens->count,
                         LIMIT_LISTED_TOKENS);
    queue_tokens(w, tokens, 0);
    return BURRO_OK;
}

static burro_status detokenize(work *w, burro_error *err)
{
    token_list *tokens = &w->reply.input.tokens;
    ARRAY_RESERVE(tokens->items, tokens->capacity, json_array_size(w->job->earlier_tokens));
    for (; tokens->count < json_array_size(w->job->earlier_tokens); tokens->count++)
        tokens->items[tokens->count] =
            (int32_t)json_integer_value(json_array_get(w->job->earlier_tokens, tokens->count));
    TRY(tokenizer_decode(w->model->tokenizer, tokens->items, tokens->count, &w->reply.input.text, err));
    json_object_set_new(w->summary, "text", json_from_text(strbuf_view(&w->reply.input.text)));
    return BURRO_OK;
}

burro_status worker_do_job(worker_state *worker, channel *client, const job *j, burro_error *err)
{
    work w = {.worker = worker, .client = client, .job = j};
    TRY(engine_thread_await_model(worker->engine, &w.model, err));
    json_t *where = engine_thread_whereabouts(worker->engine);
    channel_queue_object(client, FRAME_READY, where);
    const size_t usual_context = (size_t)json_integer_value(json_object_get(where, "context"));
    json_decref(where);
    if (!channel_flush(client) || (j->task == TASK_REPLY && !job_has_prompt(j)))
        return BURRO_OK;

    w.summary = json_object();
    const burro_status status = j->task == TASK_TOKENIZE     ? tokenize(&w, err)
                                : j->task == TASK_DETOKENIZE ? detokenize(&w, err)
                                : j->texts                   ? embed(&w, err)
                                                             : answer_prompt(&w, usual_context, err);
    json_object_set_new(w.summary, "whereabouts", engine_thread_whereabouts(worker->engine));
    if (status == BURRO_OK)
        channel_queue_object(client, FRAME_OBJECT, w.summary);
    json_decref(w.summary);
    reply_job_free(&w.reply);
    embedding_job_free(&w.embedding);
    return status;
}
