/* Measures the most that this processor and its memory can do. */
#include <stdatomic.h>

#include "backends/cpu/cpu.h"

typedef enum { TRIAL_MEMORY, TRIAL_INTEGERS, TRIAL_FLOATS } trial_kind;

typedef struct {
    const cpu *c;
    trial_kind kind;
    size_t bytes;
    atomic_uint_least64_t work;
} trial;

/* In pieces that faster cores take from slower ones, as real work is. Memory is measured on the weights themselves:
 * that takes none extra, and counts what the caches really save. */
static void run_trial(void *context, const pool_thread *thread)
{
    enum { PIECES_PER_THREAD = 32, ROUNDS = 1 << 15 };
    trial *t = context;
    const cpu_kernels *kernels = t->c->kernels;
    const size_t pieces = PIECES_PER_THREAD * thread->count, share = t->bytes / pieces;
    double work = 0;
    for (size_t i = 0; pool_next_task(thread, pieces, &i);) {
        if (t->kind == TRIAL_MEMORY)
            work += kernels->stream_memory(t->c->weights.data + i * share, share);
        else
            work += (t->kind == TRIAL_INTEGERS ? kernels->multiply_integers : kernels->multiply_floats)(ROUNDS);
    }
    atomic_fetch_add(&t->work, (uint64_t)work);
}

static double best_rate(const cpu *c, trial_kind kind)
{
    enum { TRIES = 5, MOST_BYTES = 1 << 30 };
    const size_t bytes = cpu_weight_bytes(c->host.program);
    double best = 1;
    for (int i = 0; i < TRIES; i++) {
        trial t = {c, kind, MIN_OF(bytes, MOST_BYTES), 0};
        const double start = os_seconds();
        pool_run(c->host.pool, run_trial, &t);
        const double rate = (double)atomic_load(&t.work) / (os_seconds() - start);
        best = MAX_OF(best, rate);
    }
    return best;
}

backend_peaks cpu_measure(backend *self)
{
    const cpu *c = (const cpu *)self;
    return (backend_peaks){best_rate(c, TRIAL_MEMORY), best_rate(c, TRIAL_INTEGERS), best_rate(c, TRIAL_FLOATS), 0};
}

bool cpu_multiplies_shorts(const backend *self, const op *o)
{
    const cpu *c = (const cpu *)self;
    for (size_t i = 0; op_has_projections(o) && i < o->linear.projection_count; i++) {
        if (input_kind_for(c, o->linear.projections[i].weight) == INPUT_SHORTS)
            return true;
    }
    return o->kind == OP_ATTENTION && kernels_on_shorts_for(c, &o->attention);
}
