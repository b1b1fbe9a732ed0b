/* The inside of an engine, shared by the files that implement engine.h. */
#pragma once

#include "engine/engine.h"
#include "engine/kv_cache.h"

struct engine {
    engine_description description;
    gguf_file *file;
    tokenizer *tokenizer;
    runner runner;
    kv_cache cache;
    generation *generations; /* oldest first */
    backend_peaks peaks;     /* zero until measured */
};

/* Fails unless there are tokens, all in the vocabulary, and they leave `spare` places of `context` free. */
burro_status engine_check_tokens(const engine *e, const int32_t *tokens, size_t count, size_t context, size_t spare,
                                 burro_error *err);
