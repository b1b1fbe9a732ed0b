#include "backends/pool.h"

#include <stdatomic.h>
#include <uv.h>

#include "base/memory.h"
#include "base/os.h"

enum { SEPARATION = 128 /* processors fetch cache lines in pairs */ };

/* How long a thread spins before it sleeps. At a barrier, a wait that is long beside the work before it means that
 * another thread has lost its core, and is best given this one. Between runs it is longer than the gap between steps.
 */
static const double BARRIER_SPIN_SECONDS = 100e-6, BARRIER_SPIN_SHARE = 0.25, IDLE_SPIN_SECONDS = 1e-3;

/* Looking at every other thread's share would cost the square of their number. */
enum { MOST_SHARES_TRIED = 8 };

typedef struct {
    /* Tasks taken from this thread's share. Sets alternate between the two counters, so that the idle one can be
     * cleared while no thread reads it. */
    atomic_size_t taken[2];
    char after_taken[SEPARATION];
    size_t barriers_passed, shares_emptied;
    size_t next_held, end_held; /* tasks that it has taken and not yet begun */
    double worked_since;
    pool_thread view;
    uv_thread_t handle;
    char separation[SEPARATION];
} member;

struct pool {
    member *members;
    size_t count, started;
    void (*work)(void *context, const pool_thread *self); /* NULL asks the threads to end */
    void *context;
    uv_mutex_t lock;
    uv_cond_t wake;
    atomic_size_t runs, sleepers;
    char before_arrivals[SEPARATION];
    atomic_size_t arrivals;
    char after_arrivals[SEPARATION];
};

/* The pool that ran last. A model and its draft model take turns, and the idle one's threads must leave the cores. */
static _Atomic(const pool *) latest;

static void wait_until(pool *threads, const atomic_size_t *counter, size_t target, double spin_seconds)
{
    enum { SPINS_BETWEEN_CLOCKS = 64 };
    double deadline = 0;
    for (size_t spins = 1; atomic_load_explicit(counter, memory_order_acquire) < target; spins++) {
        spin_pause();
        if (spins % SPINS_BETWEEN_CLOCKS != 0)
            continue;
        const double now = os_seconds();
        deadline = deadline > 0 ? deadline : now + spin_seconds;
        if (now < deadline && (counter != &threads->runs || atomic_load(&latest) == threads))
            continue;
        uv_mutex_lock(&threads->lock);
        atomic_fetch_add(&threads->sleepers, 1);
        while (atomic_load(counter) < target)
            uv_cond_wait(&threads->wake, &threads->lock);
        atomic_fetch_sub(&threads->sleepers, 1);
        uv_mutex_unlock(&threads->lock);
    }
}

/* After raising a counter. Either a thread that is falling asleep sees the new count, or this sees that thread. */
static void wake_sleepers(pool *threads)
{
    if (atomic_load(&threads->sleepers) == 0)
        return;
    uv_mutex_lock(&threads->lock);
    uv_cond_broadcast(&threads->wake);
    uv_mutex_unlock(&threads->lock);
}

void pool_barrier(const pool_thread *self)
{
    pool *threads = self->pool;
    member *own = &threads->members[self->index];
    const size_t everyone = ++own->barriers_passed * threads->count;
    own->shares_emptied = own->next_held = own->end_held = 0;
    atomic_store_explicit(&own->taken[own->barriers_passed % 2], 0, memory_order_relaxed);
    if (atomic_fetch_add(&threads->arrivals, 1) + 1 == everyone)
        wake_sleepers(threads);
    else
        wait_until(threads, &threads->arrivals, everyone,
                   BARRIER_SPIN_SECONDS + BARRIER_SPIN_SHARE * (os_seconds() - own->worked_since));
    own->worked_since = os_seconds();
}

/* Takes one of `parts` parts of what is left of a share. */
static bool take_tasks(const pool_thread *self, size_t count, size_t parts, size_t *first, size_t *end)
{
    member *members = self->pool->members, *own = &members[self->index];
    for (; own->shares_emptied < MIN_OF(self->count, MOST_SHARES_TRIED); own->shares_emptied++) {
        const size_t owner = (self->index + own->shares_emptied) % self->count;
        const size_t start = DIVIDE_UP(count * owner, self->count), stop = DIVIDE_UP(count * (owner + 1), self->count);
        atomic_size_t *taken = &members[owner].taken[own->barriers_passed % 2];
        const size_t next = start == stop ? stop : start + atomic_load_explicit(taken, memory_order_relaxed);
        if (next >= stop)
            continue;
        const size_t wanted = DIVIDE_UP(stop - next, parts);
        *first = start + atomic_fetch_add_explicit(taken, wanted, memory_order_relaxed);
        *end = MIN_OF(*first + wanted, stop);
        if (*first < stop)
            return true;
    }
    return false;
}

/* An atomic addition waits for the memory requests in flight, so a thread takes several at once. */
bool pool_next_tasks(const pool_thread *self, size_t count, size_t *first, size_t *end)
{
    return take_tasks(self, count, 4, first, end);
}

bool pool_next_uneven_task(const pool_thread *self, size_t count, size_t *task)
{
    size_t end = 0;
    return take_tasks(self, count, count, task, &end);
}

bool pool_next_task(const pool_thread *self, size_t count, size_t *task)
{
    member *own = &self->pool->members[self->index];
    if (own->next_held >= own->end_held && !pool_next_tasks(self, count, &own->next_held, &own->end_held))
        return false;
    *task = own->next_held++;
    return true;
}

static void take_part(const pool_thread *self)
{
    self->pool->members[self->index].worked_since = os_seconds();
    self->pool->work(self->pool->context, self);
    pool_barrier(self);
}

static void serve(void *argument)
{
    const pool_thread *self = argument;
    pool *threads = self->pool;
    os_spread_thread(self->index);
    for (size_t runs_done = 0;; runs_done++) {
        wait_until(threads, &threads->runs, runs_done + 1, IDLE_SPIN_SECONDS);
        if (!threads->work)
            return;
        take_part(self);
    }
}

static void announce(pool *threads, void (*work)(void *, const pool_thread *), void *context)
{
    if (atomic_load(&latest) != threads)
        atomic_store(&latest, threads);
    threads->work = work;
    threads->context = context;
    atomic_fetch_add(&threads->runs, 1);
    wake_sleepers(threads);
}

void pool_run(pool *threads, void (*work)(void *context, const pool_thread *self), void *context)
{
    announce(threads, work, context);
    take_part(&threads->members[0].view);
}

burro_status pool_create(size_t threads, pool **out, burro_error *err)
{
    pool *created = xcalloc(1, sizeof *created);
    created->members = xcalloc(threads, sizeof *created->members);
    created->count = threads;
    uv_mutex_init(&created->lock);
    uv_cond_init(&created->wake);
    for (size_t i = 0; i < threads; i++) {
        member *added = &created->members[i];
        added->view = (pool_thread){created, i, threads};
        const int result = i > 0 ? uv_thread_create(&added->handle, serve, &added->view) : 0;
        if (result != 0) {
            pool_destroy(created);
            return error_set(err, BURRO_NO_MEMORY, "out of memory or threads: cannot start thread %zu of %zu: %s",
                             i + 1, threads, uv_strerror(result));
        }
        created->started++;
    }
    *out = created;
    return BURRO_OK;
}

void pool_destroy(pool *threads)
{
    if (!threads)
        return;
    announce(threads, NULL, NULL);
    for (size_t i = 1; i < threads->started; i++)
        uv_thread_join(&threads->members[i].handle);
    uv_cond_destroy(&threads->wake);
    uv_mutex_destroy(&threads->lock);
    free(threads->members);
    free(threads);
}
