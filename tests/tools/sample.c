/* Prints how often each token is picked from the float32 logits on standard input, as "id count" lines.
 *
 *     sample PICKS SEED TEMPERATURE TOP_K TOP_P MIN_P TYPICAL_P REPEAT PRESENCE FREQUENCY LAST_N [HISTORY...] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/sampler.h"

enum { FIRST_HISTORY_ARGUMENT = 12, MAX_VOCABULARY = 1 << 18 };

int main(int argc, char **argv)
{
    static float logits[MAX_VOCABULARY], scratch[MAX_VOCABULARY];
    static long counts[MAX_VOCABULARY];
    if (argc < FIRST_HISTORY_ARGUMENT)
        return 2;
    const burro_sampling options = {
        .seed = strtoll(argv[2], NULL, 10),
        .temperature = strtof(argv[3], NULL),
        .top_k = (int32_t)strtol(argv[4], NULL, 10),
        .top_p = strtof(argv[5], NULL),
        .min_p = strtof(argv[6], NULL),
        .typical_p = strtof(argv[7], NULL),
        .repeat_penalty = strtof(argv[8], NULL),
        .presence_penalty = strtof(argv[9], NULL),
        .frequency_penalty = strtof(argv[10], NULL),
        .repeat_last_n = (int32_t)strtol(argv[11], NULL, 10),
    };
    const size_t vocabulary = fread(logits, sizeof *logits, MAX_VOCABULARY, stdin);

    sampler *s = NULL;
    burro_error err;
    if (sampler_create(&options, vocabulary, &s, &err) != BURRO_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    for (int i = FIRST_HISTORY_ARGUMENT; i < argc; i++)
        sampler_accept(s, (int32_t)strtol(argv[i], NULL, 10));
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        memcpy(scratch, logits, vocabulary * sizeof *logits);
        counts[sampler_pick(s, scratch)]++;
    }
    for (size_t id = 0; id < vocabulary; id++)
        if (counts[id] > 0)
            printf("%zu %ld\n", id, counts[id]);
    sampler_destroy(s);
    return 0;
}
