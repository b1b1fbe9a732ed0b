/* Threads that all run the same function, and meet inside it. They spin while they wait, since a step has hundreds of
 * meetings, and sleep if the wait goes on. */
#pragma once

#include "base/error.h"

typedef struct pool pool;

/* One thread's view of the pool. Thread 0 is the caller of pool_run. */
typedef struct {
    pool *pool;
    size_t index, count;
} pool_thread;

burro_status pool_create(size_t threads, pool **out, burro_error *err);
void pool_destroy(pool *threads);

/* Returns when every thread has returned from `work`. */
void pool_run(pool *threads, void (*work)(void *context, const pool_thread *self), void *context);

/* Waits for all threads, and makes their writes visible. */
void pool_barrier(const pool_thread *self);

/* Hands out the tasks below `count`, each once; all threads must pass the same count, and a barrier must come before
 * the next set. A thread gets its own contiguous share in order, which keeps its reads sequential, and then helps
 * its neighbours. Returns false when none is left. */
bool pool_next_task(const pool_thread *self, size_t count, size_t *task);

/* The same, for several in a row: fewer as the share runs out. A set of tasks is taken by only one of these. */
bool pool_next_tasks(const pool_thread *self, size_t count, size_t *first, size_t *end);

/* The same, but the thread holds none back from its neighbours, so a few long tasks in a row are shared. */
bool pool_next_uneven_task(const pool_thread *self, size_t count, size_t *task);
