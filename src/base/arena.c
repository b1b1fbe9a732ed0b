#include "base/arena.h"

#include "base/memory.h"

enum { CHUNK_BYTES = 64 << 10 };

struct arena_chunk {
    struct arena_chunk *next;
    size_t used, capacity;
    _Alignas(max_align_t) char bytes[];
};

void *arena_allocate(arena *owner, size_t size)
{
    size = ROUND_UP(size, _Alignof(max_align_t));
    struct arena_chunk *chunk = owner->chunks;
    if (!chunk || size > chunk->capacity - chunk->used) {
        /* A large item gets a chunk of its own behind the current one, whose room stays in use. */
        const bool alone = chunk && size > CHUNK_BYTES / 4;
        const size_t capacity = alone ? size : MAX_OF(size, CHUNK_BYTES);
        struct arena_chunk **link = alone ? &chunk->next : &owner->chunks;
        chunk = xmalloc(sizeof *chunk + capacity);
        *chunk = (struct arena_chunk){.next = *link, .capacity = capacity};
        *link = chunk;
    }
    void *memory = memset(chunk->bytes + chunk->used, 0, size);
    chunk->used += size;
    return memory;
}

str_view arena_copy(arena *owner, str_view text)
{
    char *copy = arena_allocate(owner, text.size + 1);
    if (text.size > 0)
        memcpy(copy, text.data, text.size);
    return (str_view){copy, text.size};
}

void arena_free(arena *owner)
{
    while (owner->chunks) {
        struct arena_chunk *next = owner->chunks->next;
        free(owner->chunks);
        owner->chunks = next;
    }
}
