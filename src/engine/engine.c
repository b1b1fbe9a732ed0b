#include "base/memory.h"
#include "engine/engine_state.h"

static burro_status load(engine *e, const char *const *paths, size_t path_count, const burro_model_options *options,
                         burro_error *err)
{
    const program *p = &e->runner.program;
    TRY(gguf_open(paths, path_count, &e->file, err));
    TRY(runner_open(&e->runner, e->file, options, err));
    TRY(tokenizer_create(e->file, &e->tokenizer, err));
    if (tokenizer_size(e->tokenizer) > p->vocabulary)
        return error_set(err, BURRO_CORRUPT, "the vocabulary has %zu tokens, but token_embd.weight has only %zu rows",
                         tokenizer_size(e->tokenizer), p->vocabulary);
    e->cache.runner = &e->runner;
    e->description = (engine_description){
        .file = e->file,
        .tokenizer = e->tokenizer,
        .vocabulary = p->vocabulary,
        .context_length = p->context_length,
        .device = e->runner.class->name,
        .tier = e->runner.options.tier,
        .threads = e->runner.options.threads,
        .notice = e->runner.notice,
    };
    return BURRO_OK;
}

burro_status engine_open(const char *const *paths, size_t path_count, const burro_model_options *options, engine **out,
                         burro_error *err)
{
    *out = xcalloc(1, sizeof **out);
    const burro_status status = load(*out, paths, path_count, options ? options : &(burro_model_options){0}, err);
    if (status != BURRO_OK) {
        engine_close(*out);
        *out = NULL;
    }
    return status;
}

void engine_close(engine *e)
{
    if (!e)
        return;
    while (e->generations)
        engine_cancel(e, e->generations);
    kv_cache_free(&e->cache);
    runner_close(&e->runner);
    tokenizer_destroy(e->tokenizer);
    gguf_close(e->file);
    free(e);
}

const engine_description *engine_describe(const engine *e)
{
    return &e->description;
}

burro_status engine_check_tokens(const engine *e, const int32_t *tokens, size_t count, size_t context, size_t spare,
                                 burro_error *err)
{
    if (count == 0)
        return error_set(err, BURRO_INVALID, "the prompt is empty");
    if (count + spare > context)
        return error_set(err, BURRO_TOO_LARGE, "the prompt has %zu tokens, %s the context of %zu; shorten it", count,
                         count > context ? "more than" : "which leaves no room for a reply in", context);
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] < 0 || (size_t)tokens[i] >= e->description.vocabulary)
            return error_set(err, BURRO_INVALID, "the token id %d is outside the vocabulary of %zu", tokens[i],
                             e->description.vocabulary);
    }
    return BURRO_OK;
}

burro_status engine_logits(engine *e, const int32_t *tokens, size_t count, size_t batch, float *logits,
                           burro_error *err)
{
    const size_t vocabulary = e->description.vocabulary;
    TRY(engine_check_tokens(e, tokens, count, e->description.context_length, 0, err));
    batch = batch ? MIN_OF(batch, STEP_MAX_TOKENS) : STEP_MAX_TOKENS;
    kv_sequence *sequence = kv_cache_claim(&e->cache, tokens, 0);
    const burro_status status = kv_cache_make_room(&e->cache, sequence, count, err);
    for (size_t start = 0; start < count && status == BURRO_OK; start += batch) {
        const size_t taken = MIN_OF(batch, count - start);
        step_clear(&e->runner.batch);
        step_add(&e->runner.batch, sequence->pages, start, tokens + start, taken, taken);
        runner_run(&e->runner, (backend_interrupt){0});
        kv_cache_append(&e->cache, sequence, tokens + start, taken);
        for (size_t i = 0; i < taken; i++)
            memcpy(logits + (start + i) * vocabulary, runner_logits(&e->runner, i), vocabulary * sizeof *logits);
    }
    sequence->in_use = false;
    return status;
}
