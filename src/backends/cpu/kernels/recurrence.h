/* The gated delta rule for one head over a run of tokens. Columns of the state do not affect each other, so it is kept
 * in narrow strips, each of which stays in the first-level cache for many tokens. */
#pragma once

#ifndef STREAM_FLOATS
#define STREAM_FLOATS store_floats
#define END_STREAMING() (void)0
#endif

/* Even and odd rows of a strip are summed apart, which hides the latency of the additions. */
enum { STRIP_VECTORS = 2, STRIP_COLUMNS = STRIP_VECTORS * LANES, ROW_CHAINS = 2 };

/* What the rule takes of some tokens. */
typedef struct {
    size_t count;
    float *channels; /* [token][query, key, value]; the rule's output then replaces the value */
    float decays[DELTA_CHUNK_TOKENS], strengths[DELTA_CHUNK_TOKENS];
} delta_chunk;

/* The query, the key or the value of a head. */
typedef struct {
    size_t column, channel, size;
} delta_part;

enum { DELTA_PARTS = 3 };

/* Rows lie too far apart for the processor to foresee. */
enum { LEAD_TOKENS = 3 };

ALWAYS_INLINE delta_part delta_part_of(const delta_run *run, size_t part)
{
    const delta_head *head = &run->op->heads[run->head];
    const uint32_t columns[DELTA_PARTS] = {head->query, head->key, head->value};
    return (delta_part){columns[part], part * run->op->key_size, part < 2 ? run->op->key_size : run->op->value_size};
}

/* `place` counts from the oldest token of the history. */
ALWAYS_INLINE const float *delta_input(const delta_run *run, delta_part part, size_t place)
{
    if (place >= DELTA_HISTORY)
        return run->in + (place - DELTA_HISTORY) * run->in_stride + part.column;
    return run->from + run->op->key_size * run->op->value_size + place * delta_channels(run->op) + part.channel;
}

ALWAYS_INLINE void convolve_part(const delta_run *run, size_t which, size_t token, float *out)
{
    const delta_part part = delta_part_of(run, which);
    const size_t channels = delta_channels(run->op);
    const float *taps = run->op->taps + run->head * DELTA_TAPS * channels + part.channel, *in[DELTA_TAPS];
    UNROLLED (tap, DELTA_TAPS)
        in[tap] = delta_input(run, part, token + tap);
    const float *coming = delta_input(run, part, DELTA_HISTORY + MIN_OF(token + LEAD_TOKENS, run->tokens - 1));
    out += part.channel;
    floats squares = {0};
    for (size_t i = 0; i < part.size; i += LANES) {
        __builtin_prefetch(coming + i);
        floats x = {0};
        UNROLLED (tap, DELTA_TAPS)
            x = float_multiply_add(load_floats(taps + tap * channels + i), load_floats(in[tap] + i), x);
        x = times_sigmoid(x, x);
        squares = float_multiply_add(x, x, squares);
        store_floats(out + i, x);
    }
    if (which == 2)
        return;
    const float scale = 1 / sqrtf((lane_sum(squares) + DELTA_EPSILON) * (float)(which == 0 ? part.size : 1));
    for (size_t i = 0; i < part.size; i += LANES)
        store_floats(out + i, load_floats(out + i) * scale);
}

static void prepare_chunk(const delta_run *run, size_t first, delta_chunk *chunk)
{
    const delta_head *head = &run->op->heads[run->head];
    for (size_t t = 0; t < chunk->count; t++) {
        const float *row = run->in + (first + t) * run->in_stride;
        __builtin_prefetch(row + head->strength);
        __builtin_prefetch(row + head->decay);
        UNROLLED (part, DELTA_PARTS)
            convolve_part(run, part, first + t, chunk->channels + t * delta_channels(run->op));
        const float decay = delta_decay(head, row[head->decay]);
        chunk->decays[t] = decay < 0x1p-64F ? 0 : decay; /* denormal numbers are slow */
        chunk->strengths[t] = delta_strength(row[head->strength]);
    }
}

/* A strip of `vectors`, from `column` on. One pass for each token updates it, applies the token's query, and applies
 * the next token's key. A lone token is bound by memory, so its pass fetches the next strip and writes past the caches.
 */
ALWAYS_INLINE void advance_strip(size_t vectors, bool is_lone, const delta_run *run, const delta_chunk *chunk,
                                 size_t column, const float *from)
{
    const size_t key_size = run->op->key_size, channels = delta_channels(run->op), width = vectors * LANES;
    float *to = run->to + column * key_size;
    from += column * key_size;
    floats recalled[ROW_CHAINS][STRIP_VECTORS] = {0};
    for (size_t row = 0; row < key_size; row += ROW_CHAINS) {
        UNROLLED (r, ROW_CHAINS) {
            const floats key = all_floats(chunk->channels[key_size + row + r]);
            UNROLLED (v, vectors) {
                const size_t at = (row + r) * width + v * LANES;
                recalled[r][v] = float_multiply_add(load_floats(from + at), key, recalled[r][v]);
            }
        }
    }
    for (size_t t = 0; t < chunk->count; t++, from = to) {
        float *query = chunk->channels + t * channels, *value = query + 2 * key_size + column;
        const float *key = query + key_size, *next_key = t + 1 < chunk->count ? key + channels : key;
        const floats decay = all_floats(chunk->decays[t]);
        floats change[STRIP_VECTORS], out[ROW_CHAINS][STRIP_VECTORS] = {0};
        UNROLLED (v, vectors) {
            const floats known = recalled[0][v] + recalled[1][v];
            change[v] = float_multiply_add(-decay, known, load_floats(value + v * LANES)) * chunk->strengths[t];
            recalled[0][v] = recalled[1][v] = (floats){0};
        }
        for (size_t row = 0; row < key_size; row += ROW_CHAINS) {
            UNROLLED (r, ROW_CHAINS) {
                const floats k = all_floats(key[row + r]), q = all_floats(query[row + r]);
                const floats next = all_floats(next_key[row + r]);
                UNROLLED (v, vectors) {
                    const size_t at = (row + r) * width + v * LANES;
                    const floats s = float_multiply_add(k, change[v], load_floats(from + at) * decay);
                    out[r][v] = float_multiply_add(s, q, out[r][v]);
                    if (is_lone) {
                        __builtin_prefetch(from + at + key_size * width);
                        STREAM_FLOATS(to + at, s);
                    } else {
                        store_floats(to + at, s);
                        recalled[r][v] = float_multiply_add(s, next, recalled[r][v]);
                    }
                }
            }
        }
        UNROLLED (v, vectors)
            store_floats(value + v * LANES, out[0][v] + out[1][v]);
    }
}

ALWAYS_INLINE void advance_strips(bool is_lone, const delta_run *run, const delta_chunk *chunk, const float *from)
{
    size_t column = 0;
    for (; column + STRIP_COLUMNS <= run->op->value_size; column += STRIP_COLUMNS)
        advance_strip(STRIP_VECTORS, is_lone, run, chunk, column, from);
    if ((int)STRIP_COLUMNS > DELTA_SIZE_STEP && column < run->op->value_size)
        advance_strip(1, is_lone, run, chunk, column, from);
    if (is_lone)
        END_STREAMING();
}

static void finish_chunk(const delta_run *run, size_t first, const delta_chunk *chunk)
{
    const delta_op *rule = run->op;
    for (size_t t = 0; t < chunk->count; t++) {
        const float *x = chunk->channels + t * delta_channels(rule) + 2 * rule->key_size;
        const float *gate = run->in + (first + t) * run->in_stride + rule->heads[run->head].gate;
        float *out = run->out + (first + t) * run->out_stride;
        if (t + LEAD_TOKENS < chunk->count) {
            prefetch_range(gate + LEAD_TOKENS * run->in_stride, rule->value_size * sizeof(float));
            prefetch_for_writing(out + LEAD_TOKENS * run->out_stride, rule->value_size * sizeof(float));
        }
        const float scale =
            1 / sqrtf(sum_around(x, rule->value_size, 0, true) / (float)rule->value_size + rule->norm_epsilon);
        for (size_t i = 0; i < rule->value_size; i += LANES) {
            const floats z = load_floats(gate + i);
            store_floats(out + i,
                         load_floats(x + i) * scale * load_floats(rule->norm_weight + i) * times_sigmoid(z, z));
        }
    }
}

static void delta_rule(const delta_run *run, float *buffer)
{
    const delta_op *rule = run->op;
    delta_chunk chunk = {0};
    chunk.channels = buffer;
    for (size_t first = 0; first < run->tokens; first += chunk.count) {
        chunk.count = MIN_OF(run->tokens - first, DELTA_CHUNK_TOKENS);
        prepare_chunk(run, first, &chunk);
        if (run->tokens == 1)
            advance_strips(true, run, &chunk, run->from);
        else
            advance_strips(false, run, &chunk, first == 0 ? run->from : run->to);
        finish_chunk(run, first, &chunk);
    }
    float *history = run->to + rule->key_size * rule->value_size;
    for (size_t place = 0; place < DELTA_HISTORY; place++, history += delta_channels(rule)) {
        UNROLLED (which, DELTA_PARTS) {
            const delta_part part = delta_part_of(run, which);
            memcpy(history + part.channel, delta_input(run, part, run->tokens + place), part.size * sizeof(float));
        }
    }
}
