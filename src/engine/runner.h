/* A program on the devices of its plan. */
#pragma once

#include "engine/planner.h"
#include "program/split.h"

/* One device's part. It has no back end if it has no ops. */
typedef struct {
    const program *program;
    plan_device device;
    backend *backend;
    plan_share share;
    size_t reserved[CACHE_POOL_COUNT];
    double *op_seconds;  /* spent in each op; NULL unless a profile is wanted */
    backend_peaks peaks; /* zero until measured */
} runner_part;

typedef struct {
    const program *whole;
    split_program split;
    runner_part parts[PLAN_MAX_DEVICES];
    bool is_batch_invariant;
    size_t streamed_tokens;            /* as in the plan */
    size_t at_fault;                   /* the part that the last failure came from */
    bool has_refused;                  /* that was a GPU, which denied the cache memory that the plan had found free */
    size_t window;                     /* of the whole program */
    size_t reserved[CACHE_POOL_COUNT]; /* units that every GPU has */
    step batch;
} runner;

/* GPUs take the plan's reserved pages at once. `r` starts as {0}, and needs runner_close even after a failure. */
burro_status runner_open(runner *r, const plan_request *request, const plan *chosen, burro_error *err);
void runner_close(runner *r);

/* Makes a pool's units below `count` usable. Steps have touched `written` of each pool. */
burro_status runner_reserve(runner *r, cache_pool which, size_t count, const size_t written[CACHE_POOL_COUNT],
                            burro_error *err);
burro_status runner_copy_unit(runner *r, cache_pool which, size_t from, size_t to, burro_error *err);
size_t runner_unit_bytes(const runner *r, cache_pool which);

/* How many more the GPUs' budgets allow; PLAN_ANY_PAGES if no GPU has that pool. */
size_t runner_spare_units(const runner *r, cache_pool which);

/* Of the part's pools, with that many units in each. */
uint64_t runner_cache_bytes(const runner_part *part, const size_t units[CACHE_POOL_COUNT]);
/* All that a GPU has taken. */
uint64_t runner_taken_bytes(const runner_part *part);

/* How many of a prompt's tokens a step should take, if `waiting` are left. */
size_t runner_step_tokens(const runner *r, size_t waiting);

static inline size_t runner_longest_step(const runner *r)
{
    return runner_step_tokens(r, SIZE_MAX);
}

static inline bool runner_streams(const runner *r, size_t tokens)
{
    return r->streamed_tokens > 0 && (tokens >= r->streamed_tokens || tokens > STEP_MAX_TOKENS);
}

/* These run `batch`, and read its outputs, as backend_class.run, .result and .shortlist do. */
burro_status runner_run(runner *r, backend_interrupt interrupt, burro_error *err);
burro_status runner_logits(runner *r, size_t output, float **row, burro_error *err);
const shortlist *runner_shortlist(runner *r, size_t output);
/* As backend_class.threads, of the device that has the logits; or NULL. */
struct pool *runner_threads(runner *r);

/* For a program that has `fed`, before a run; and for one that has `hidden`, after it. The second applies the norm. */
void runner_feed(runner *r, size_t row, const float *numbers);
void runner_hidden(runner *r, size_t output, float *numbers);
