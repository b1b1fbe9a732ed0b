/* Chooses the next token from logits, with Ollama's options. One sampler serves one sequence. */
#pragma once

#include "base/error.h"

typedef struct sampler sampler;

burro_sampling sampler_defaults(void);

/* Fails with BURRO_INVALID, naming the option, if one is out of range. */
burro_status sampler_create(const burro_sampling *options, size_t vocabulary, sampler **out, burro_error *err);
void sampler_destroy(sampler *s);

/* Tells the penalties about a token of the prompt or the reply. */
void sampler_accept(sampler *s, int32_t token);

/* Picks a token, without accepting it; may overwrite `logits`. The random number depends only on the seed and on how
 * many tokens were picked before. Ties go to the lowest id. Gives -1 if a logit is NaN or +infinity. */
int32_t sampler_pick(sampler *s, float *logits);
