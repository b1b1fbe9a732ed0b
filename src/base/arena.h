/* Many small allocations with one lifetime. */
#pragma once

#include "base/str.h"

/* {0} is empty. */
typedef struct {
    struct arena_chunk *chunks;
} arena;

/* Zeroed and aligned for any type. Ends the process if memory runs out, like xmalloc. */
void *arena_allocate(arena *owner, size_t size) __attribute__((returns_nonnull));

/* The copy is followed by a NUL. */
str_view arena_copy(arena *owner, str_view text);

void arena_free(arena *owner);
