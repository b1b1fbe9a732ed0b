#include "text/jinja/heap.h"

#include <assert.h>

#include "base/memory.h"
#include "text/jinja/render.h"

/* AddressSanitizer is told which parts of a chunk are free, so that it sees a value used after its release. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { CHUNK_BYTES = 64 << 10, SHORTEST_RUN_BYTES = 256 };

_Static_assert(LIMIT_TEMPLATE_MEMORY_BYTES / SHORTEST_RUN_BYTES < 1 << 23, "a value's `run` must fit every run");

struct heap_chunk {
    struct heap_chunk *previous;
    size_t capacity;
    char bytes[];
};

/* Values see parts of [first, last). The rest of [start, end) is room to grow. */
struct heap_run {
    char *start, *first, *last, *end;
};

static NEVER_INLINE void push_chunk(render *r, size_t needed)
{
    heap *memory = &r->heap;
    const size_t capacity = MAX_OF(needed, CHUNK_BYTES);
    if (capacity > LIMIT_TEMPLATE_MEMORY_BYTES - memory->held)
        guard_fail(&r->guard, BURRO_TOO_LARGE, "rendering needs more than %d MiB of memory",
                   LIMIT_TEMPLATE_MEMORY_BYTES >> 20);
    struct heap_chunk *chunk = memory->spare;
    if (chunk && capacity == CHUNK_BYTES)
        memory->spare = NULL;
    else
        chunk = malloc(sizeof *chunk + capacity);
    if (!chunk)
        guard_fail(&r->guard, BURRO_NO_MEMORY, "out of memory");
    *chunk = (struct heap_chunk){memory->chunk, capacity};
    ASAN_POISON_MEMORY_REGION(chunk->bytes, capacity);
    memory->chunk = chunk;
    memory->top = chunk->bytes;
    memory->end = chunk->bytes + capacity;
    memory->held += capacity;
}

/* One chunk is kept, or a loop that works at a chunk's edge would call malloc on every pass. */
static void pop_chunk(heap *memory)
{
    struct heap_chunk *chunk = memory->chunk;
    memory->chunk = chunk->previous;
    memory->held -= chunk->capacity;
    if (!memory->spare && chunk->capacity == CHUNK_BYTES)
        memory->spare = chunk;
    else
        free(chunk);
}

void *heap_allocate(render *r, size_t size)
{
    heap *memory = &r->heap;
    const size_t rounded = ROUND_UP(size, _Alignof(value));
    if (!memory->chunk || rounded > (size_t)(memory->end - memory->top))
        push_chunk(r, rounded);
    render_charge_bytes(r, size);
    char *start = memory->top;
    memory->top += rounded;
    ASAN_UNPOISON_MEMORY_REGION(start, size);
    return start;
}

static bool lies_within(const char *address, const char *start, const char *end)
{
    return (uintptr_t)address >= (uintptr_t)start && (uintptr_t)address <= (uintptr_t)end;
}

/* Another string may come to lie at the bookmark's address. */
static void vacate(render *r, const char *start, const char *end)
{
    if (lies_within(r->bookmark.text.data, start, end))
        r->bookmark = (string_bookmark){0};
    ASAN_POISON_MEMORY_REGION(start, (size_t)(end - start));
}

void heap_release(render *r, const heap_mark *mark)
{
    heap *memory = &r->heap;
    if (memory->top == mark->top || memory->pin_count != mark->pin_count)
        return;
    while (!lies_within(mark->top, memory->chunk->bytes, memory->end)) {
        vacate(r, memory->chunk->bytes, memory->top);
        pop_chunk(memory);
        memory->top = memory->end = memory->chunk->bytes + memory->chunk->capacity;
    }
    vacate(r, mark->top, memory->top);
    memory->top = mark->top;
    memory->run_count = mark->run_count;
}

void heap_free(heap *memory)
{
    while (memory->chunk)
        pop_chunk(memory);
    free(memory->spare);
    free(memory->runs);
}

static struct heap_run *run_of(const heap *memory, value v)
{
    return v.run ? &memory->runs[v.run - 1] : NULL;
}

/* Gives `joined` new memory for `size` bytes, and returns it. */
static char *start_run(render *r, value *joined, size_t size, bool grows_at_front)
{
    heap *memory = &r->heap;
    joined->run = 0;
    if (size < SHORTEST_RUN_BYTES)
        return heap_allocate(r, size);
    const size_t back = ROUND_UP(size / 2, sizeof(value)), front = grows_at_front ? back : 0;
    char *start = heap_allocate(r, front + size + back), *first = start + front;
    ARRAY_RESERVE(memory->runs, memory->run_capacity, memory->run_count + 1);
    assert(memory->runs);
    memory->runs[memory->run_count++] = (struct heap_run){start, first, first + size, first + size + back};
    joined->run = (uint32_t)memory->run_count;
    return first;
}

value heap_join(render *r, value left, value right)
{
    if (left.size == 0 || right.size == 0)
        return left.size == 0 ? right : left;
    const size_t unit = left.kind == VALUE_STRING ? 1 : sizeof(value);
    const size_t left_bytes = left.size * unit, right_bytes = right.size * unit;
    struct heap_run *left_run = run_of(&r->heap, left), *right_run = run_of(&r->heap, right);
    value joined = left;
    joined.size = left.size + right.size;

    if (left_run && left_run->last == left.text + left_bytes &&
        right_bytes <= (size_t)(left_run->end - left_run->last)) {
        memcpy(left_run->last, right.text, right_bytes);
        left_run->last += right_bytes;
    } else if (right_run && right_run->first == right.text &&
               left_bytes <= (size_t)(right_run->first - right_run->start)) {
        right_run->first -= left_bytes;
        joined.text = memcpy(right_run->first, left.text, left_bytes);
        joined.run = right.run;
    } else {
        char *bytes = start_run(r, &joined, left_bytes + right_bytes, right_run && right_bytes > left_bytes);
        joined.text = memcpy(bytes, left.text, left_bytes);
        memcpy(bytes + left_bytes, right.text, right_bytes);
    }
    return joined;
}
