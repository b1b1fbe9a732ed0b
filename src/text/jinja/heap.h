/* The memory of one render: a stack that grows by allocation and is cut back to marks.
 *
 * A variable set in a pass of a loop dies with that pass, and a condition or an output leaves no value behind, so
 * what they allocated can go at once. Only a store into something older, such as a namespace, lets a value outlive
 * them. Such a store pins the heap, which voids the marks made before it. */
#pragma once

#include "text/jinja/value.h"

typedef struct {
    struct heap_chunk *chunk, *spare;
    char *top, *end;  /* the free part of `chunk` */
    size_t held;      /* bytes in all chunks */
    size_t pin_count; /* add one to pin */
    struct heap_run *runs;
    size_t run_count, run_capacity;
} heap;

typedef struct {
    char *top;
    size_t pin_count, run_count;
} heap_mark;

/* Not zeroed. */
void *heap_allocate(render *r, size_t size) __attribute__((returns_nonnull));

static inline value *heap_values(render *r, size_t count)
{
    return heap_allocate(r, count * sizeof(value));
}

static inline heap_mark heap_mark_now(const heap *memory)
{
    return (heap_mark){memory->top, memory->pin_count, memory->run_count};
}

/* Frees what was allocated since `mark`, unless the heap was pinned since. */
void heap_release(render *r, const heap_mark *mark);
void heap_free(heap *memory);

/* `left + right` for two strings, lists or tuples. A long result gets room around it, into which a later join writes
 * only the new part, so that building a text piece by piece at either end takes linear time. */
value heap_join(render *r, value left, value right);
