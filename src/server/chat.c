#include "server/chat.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/os.h"
#include "requests/options.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/whereabouts_json.h"

/* A driver that crashes while the model loads costs a tier for every two workers. This covers all tiers of two GPUs. */
enum { MOST_LOAD_ATTEMPTS = 16 };

struct chat {
    scheduler *scheduler;
    char *model;
    json_t *whereabouts;
    bool has_news, wants_news;
    int client;
    lease lease;
    channel worker;
    bool has_answer; /* beyond the model's being loaded */
    bool wants_cpu;
    double opened_at;
    metrics done;
    chat_summary summary;
    json_t *piece, *report; /* the worker's, which the last event and `summary` point into */
    strbuf numbers;
    struct {
        strbuf thinking, text;
        json_t *tool_calls, *logprobs;
    } whole;
};

static void disconnect(chat *c, worker_health health)
{
    channel_close(&c->worker);
    scheduler_release(c->scheduler, &c->lease, health);
}

static void note_whereabouts(chat *c, json_t *where)
{
    if (c->wants_cpu && !json_object_get(where, "notice"))
        json_object_set_new(where, "notice",
                            json_string("no GPU is used, because the request or the model sets num_gpu to 0"));
    scheduler_mark_loaded(c->scheduler, &c->lease, where);
    c->has_news |= !whereabouts_read_alike(c->whereabouts, where);
    json_decref(c->whereabouts);
    c->whereabouts = json_incref(where);
}

static burro_status read_whereabouts(chat *c, const frame *ready, burro_error *err)
{
    json_t *where = NULL;
    TRY(frame_read_object(ready, &where, err));
    note_whereabouts(c, where);
    json_decref(where);
    return BURRO_OK;
}

static worker_health health_after(const burro_error *err)
{
    return err->status == BURRO_DEVICE_FAILED ? WORKER_DEVICE_FAILED : WORKER_BROKEN;
}

/* Sends the job and waits for the worker's first frame. `*may_retry` says that the worker had died while idle, or of a
 * GPU, so that another may do better. */
static burro_status submit(chat *c, const model_demand *demand, const json_t *packed, bool *may_retry, burro_error *err)
{
    *may_retry = false;
    TRY(scheduler_acquire(c->scheduler, demand, c->client, &c->lease, err));
    TRY(worker_process_connect(c->lease.worker, &c->worker, err));
    channel_queue_object(&c->worker, FRAME_OBJECT, packed);
    channel_flush(&c->worker); /* if the worker is gone, receiving tells */
    strbuf_free(&c->worker.outbox);

    frame first;
    burro_status status = channel_receive(&c->worker, c->client, &first, err);
    if (status == BURRO_CANCELLED)
        return status;
    if (status == BURRO_OK && first.kind == FRAME_READY)
        return read_whereabouts(c, &first, err);
    if (status == BURRO_OK)
        worker_process_explain_death(c->lease.worker, err);
    *may_retry = (status == BURRO_OK && c->lease.was_loaded) || err->status == BURRO_DEVICE_FAILED;
    if (*may_retry)
        log_line("%s: %s", c->model, err->message);
    disconnect(c, health_after(err));
    error_prefix(err, "cannot load %s", c->model);
    return err->status = BURRO_IO; /* whatever the cause, the request was not at fault */
}

static burro_status start(chat *c, const chat_service *service, const chat_request *request, const model_files *files,
                          burro_error *err)
{
    if (!c->has_answer && request->keep_alive == 0) {
        scheduler_unload(c->scheduler, files);
        c->summary.ending = CHAT_UNLOADED;
        return BURRO_OK;
    }
    json_t *packed = NULL;
    generation_options options = {0};
    burro_status status = chat_request_pack(request, service->default_options, files, &packed, err);
    if (status == BURRO_OK)
        status = options_read(json_object_get(packed, "options"), &options, err);
    c->wants_cpu = options.num_gpu == 0;
    const model_demand demand = {
        c->model, files, MAX_OF(options.num_thread, 0), MAX_OF(options.num_ctx, 0), request->keep_alive, c->wants_cpu};
    bool may_try = status == BURRO_OK;
    for (int attempt = 0; attempt < MOST_LOAD_ATTEMPTS && may_try; attempt++)
        status = submit(c, &demand, packed, &may_try, err);
    json_decref(packed);
    c->summary = (chat_summary){.ending = CHAT_LOADED, .load_seconds = os_seconds() - c->opened_at};
    return status;
}

burro_status chat_open(const chat_service *service, const chat_request *request, int client, chat **out,
                       burro_error *err)
{
    chat *c = xmalloc(sizeof *c);
    *c = (chat){.scheduler = service->scheduler,
                .model = str_copy(str_from(request->model)),
                .wants_news = request->wants_news,
                .client = client,
                .worker = CHANNEL_CLOSED,
                .has_answer = request->job.task != TASK_REPLY || chat_generates(request),
                .opened_at = os_seconds()};
    model_files stored = {0};
    burro_status status = service->only_model ? BURRO_OK : resolve_stored(request->model, &stored, err);
    if (status == BURRO_OK)
        status = start(c, service, request, service->only_model ? service->only_model : &stored, err);
    model_files_free(&stored);
    if (status == BURRO_OK)
        *out = c;
    else
        chat_close(c);
    return status;
}

static void count_work(chat *c, json_int_t prompt_tokens, json_int_t generated_tokens, const json_t *rates)
{
    const uint64_t more_prompt = (uint64_t)prompt_tokens - c->done.prompt_tokens;
    const uint64_t more_generated = (uint64_t)generated_tokens - c->done.generated_tokens;
    if (c->done.generated_tokens == 0)
        metrics_observe(&c->done.first_token_seconds, os_seconds() - c->opened_at);
    c->done.prompt_tokens += more_prompt;
    c->done.generated_tokens += more_generated;
    scheduler_note_work(c->scheduler, &c->lease, more_prompt, more_generated, rates);
}

static json_t *rate_of(json_int_t tokens, double seconds)
{
    return tokens > 0 && seconds > 0 ? json_real((double)tokens / seconds) : NULL;
}

static void count_reply(chat *c)
{
    const chat_summary *s = &c->summary;
    json_t *rates = json_pack("{s{so* so*} sO* sO*}", "last_request", "prompt_rate",
                              rate_of(s->prompt_tokens - s->cached_tokens, s->prompt_seconds), "eval_rate",
                              rate_of(s->generated_tokens - 1, s->generate_seconds), "prompt_eval_ceiling",
                              s->prompt_ceiling, "eval_ceiling", s->reply_ceiling);
    count_work(c, s->prompt_tokens, s->generated_tokens, rates);
    json_decref(rates);
    c->done.replies = 1;
    c->done.cached_tokens = (uint64_t)s->cached_tokens;
    c->done.drafted_tokens = (uint64_t)s->drafted_tokens;
    c->done.accepted_tokens = (uint64_t)s->accepted_tokens;
    c->done.dropped_messages = (uint64_t)s->dropped_messages;
    c->done.prompt_seconds = s->prompt_seconds;
    c->done.generate_seconds = s->generate_seconds;
    metrics_observe(&c->done.reply_seconds, s->total_seconds);
}

static burro_status read_summary(chat *c, const frame *last, burro_error *err)
{
    TRY(frame_read_object(last, &c->report, err));
    chat_summary *summary = &c->summary;
    int hit_length = 0;
    double ceiling_seconds = 0;
    // clang-format off
    json_unpack(c->report, "{s?b s?I s?I s?I s?I s?I s?I s?F s?F s?F s?o s?o s?o s?o s?o}",
                "hit_length", &hit_length,
                "prompt_tokens", &summary->prompt_tokens,
                "cached_tokens", &summary->cached_tokens,
                "generated_tokens", &summary->generated_tokens,
                "drafted_tokens", &summary->drafted_tokens,
                "accepted_tokens", &summary->accepted_tokens,
                "dropped_messages", &summary->dropped_messages,
                "prompt_seconds", &summary->prompt_seconds,
                "generate_seconds", &summary->generate_seconds,
                "ceiling_seconds", &ceiling_seconds,
                "prompt_ceiling", &summary->prompt_ceiling,
                "reply_ceiling", &summary->reply_ceiling,
                "cut_texts", &summary->cut_texts,
                "stop", &summary->stop,
                "text", &summary->text);
    // clang-format on
    note_whereabouts(c, json_object_get(c->report, "whereabouts"));
    summary->ending = hit_length ? CHAT_LENGTH : CHAT_STOP;
    summary->total_seconds = os_seconds() - c->opened_at - ceiling_seconds;
    /* The worker may have begun before this process heard that it was ready. */
    summary->load_seconds =
        MIN_OF(summary->load_seconds, summary->total_seconds - summary->prompt_seconds - summary->generate_seconds);
    if (summary->generated_tokens > 0)
        count_reply(c);
    summary->numbers = (const float *)c->numbers.data;
    summary->number_count = c->numbers.size / sizeof(float);
    if (summary->number_count > 0) {
        c->done.prompt_tokens = (uint64_t)summary->prompt_tokens;
        scheduler_note_work(c->scheduler, &c->lease, c->done.prompt_tokens, 0, NULL);
    }
    if (summary->cut_texts)
        log_line("%s: cut %zu of a request's texts to fit the context", c->model, json_array_size(summary->cut_texts));
    if (summary->dropped_messages > 0)
        log_line("%s: dropped the %lld oldest messages to fit the context", c->model, summary->dropped_messages);
    return BURRO_OK;
}

static burro_status read_piece(chat *c, const frame *piece, chat_event *event, burro_error *err)
{
    json_decref(c->piece);
    TRY(frame_read_object(piece, &c->piece, err));
    *event = (chat_event){.thinking = json_text(json_object_get(c->piece, "thinking")),
                          .text = json_text(json_object_get(c->piece, "text")),
                          .tool_calls = json_object_get(c->piece, "tool_calls"),
                          .logprobs = json_object_get(c->piece, "logprobs")};
    chat_summary *summary = &c->summary;
    json_int_t tokens = 0;
    json_unpack(c->piece, "{s?I s?I}", "prompt_tokens", &summary->prompt_tokens, "tokens", &tokens);
    summary->generated_tokens += tokens;
    summary->tool_calls += (json_int_t)json_array_size(event->tool_calls);
    if (event->thinking.size > 0)
        summary->thinking_tokens = summary->generated_tokens;
    count_work(c, summary->prompt_tokens, summary->generated_tokens, NULL);
    return BURRO_OK;
}

static void read_tokens(chat *c, str_view ids)
{
    json_decref(c->summary.tokens);
    c->summary.tokens = json_array();
    int32_t id = 0;
    for (size_t done = 0; done + sizeof id <= ids.size; done += sizeof id) {
        memcpy(&id, ids.data + done, sizeof id);
        json_array_append_new(c->summary.tokens, json_integer(id));
    }
}

burro_status chat_next(chat *c, chat_event *event, burro_error *err)
{
    *event = (chat_event){.thinking = str_from(""), .text = str_from(""), .summary = &c->summary};
    if (!c->has_answer)
        return BURRO_OK;
    frame next;
    do {
        if (c->has_news && c->wants_news) {
            event->summary = NULL;
            return BURRO_OK;
        }
        const burro_status received = channel_receive(&c->worker, c->client, &next, err);
        if (received == BURRO_DEVICE_FAILED)
            disconnect(c, WORKER_DEVICE_FAILED);
        TRY(received);
        if (next.kind == FRAME_READY)
            TRY(read_whereabouts(c, &next, err));
        if (next.kind == FRAME_NUMBERS)
            strbuf_append(&c->numbers, next.payload);
        if (next.kind == FRAME_TOKENS)
            read_tokens(c, next.payload);
    } while (next.kind == FRAME_READY || next.kind == FRAME_NUMBERS || next.kind == FRAME_TOKENS);
    if (next.kind == FRAME_PIECE)
        return read_piece(c, &next, event, err);
    const bool has_died = next.kind == FRAME_CLOSED;
    const burro_status status =
        has_died ? worker_process_explain_death(c->lease.worker, err) : read_summary(c, &next, err);
    disconnect(c, has_died ? health_after(err) : WORKER_WELL);
    return has_died ? error_prefix(err, "%s stopped", c->model) : status;
}

static void gather(json_t **all, json_t *more)
{
    if (more && !*all)
        *all = json_array();
    json_array_extend(*all, more);
}

burro_status chat_whole(chat *c, chat_event *event, burro_error *err)
{
    c->wants_news = false;
    do {
        TRY(chat_next(c, event, err));
        strbuf_append(&c->whole.thinking, event->thinking);
        strbuf_append(&c->whole.text, event->text);
        gather(&c->whole.tool_calls, event->tool_calls);
        gather(&c->whole.logprobs, event->logprobs);
    } while (!event->summary);
    *event = (chat_event){strbuf_view(&c->whole.thinking), strbuf_view(&c->whole.text), c->whole.tool_calls,
                          c->whole.logprobs, event->summary};
    return BURRO_OK;
}

json_int_t chat_prompt_tokens(const chat *c)
{
    return c->summary.prompt_tokens;
}

json_t *chat_take_news(chat *c)
{
    if (!c->has_news)
        return NULL;
    c->has_news = false;
    return json_pack("{sO sO*}", "placement", json_object_get(c->whereabouts, "placement"), "notice",
                     json_object_get(c->whereabouts, "notice"));
}

void chat_close(chat *c)
{
    if (!c)
        return;
    disconnect(c, WORKER_WELL);
    metrics_add(&c->done);
    strbuf_free(&c->numbers);
    json_decref(c->summary.tokens);
    strbuf_free(&c->whole.thinking);
    strbuf_free(&c->whole.text);
    json_decref(c->whole.tool_calls);
    json_decref(c->whole.logprobs);
    json_decref(c->piece);
    json_decref(c->report);
    json_decref(c->whereabouts);
    free(c->model);
    free(c);
}
