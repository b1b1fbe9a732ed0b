#include "store/background_hasher.h"

#include <uv.h>

#include "base/memory.h"

enum { PIECE_BYTES = 256 << 10, PIECES = 16 };

struct background_hasher {
    hasher state;
    char (*pieces)[PIECE_BYTES]; /* a ring */
    size_t sizes[PIECES];        /* the first piece that is not full is the last */
    size_t filling;
    uv_sem_t vacant, filled;
    uv_thread_t thread;
    bool has_thread; /* not before a piece is full, so that small blobs start none */
};

static void hash_pieces(void *argument)
{
    background_hasher *h = argument;
    for (size_t i = 0, size = PIECE_BYTES; size == PIECE_BYTES; i = (i + 1) % PIECES) {
        uv_sem_wait(&h->filled);
        size = h->sizes[i];
        hasher_add(&h->state, h->pieces[i], size);
        uv_sem_post(&h->vacant);
    }
}

background_hasher *background_hasher_start(void)
{
    background_hasher *h = xcalloc(1, sizeof *h);
    h->state = hasher_start(DIGEST_SHA256, 0);
    h->pieces = xmalloc(PIECES * sizeof *h->pieces);
    uv_sem_init(&h->vacant, PIECES - 1);
    uv_sem_init(&h->filled, 0);
    return h;
}

static void hand_over(background_hasher *h)
{
    if (!h->has_thread && h->sizes[0] == PIECE_BYTES)
        h->has_thread = uv_thread_create(&h->thread, hash_pieces, h) == 0;
    if (h->has_thread) {
        uv_sem_post(&h->filled);
        uv_sem_wait(&h->vacant);
        h->filling = (h->filling + 1) % PIECES;
    } else {
        hasher_add(&h->state, h->pieces[0], h->sizes[0]);
    }
    h->sizes[h->filling] = 0;
}

void background_hasher_add(background_hasher *h, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const size_t used = h->sizes[h->filling], count = MIN_OF(size - done, PIECE_BYTES - used);
        memcpy(h->pieces[h->filling] + used, (const char *)bytes + done, count);
        done += count;
        if ((h->sizes[h->filling] += count) == PIECE_BYTES)
            hand_over(h);
    }
}

digest background_hasher_finish(background_hasher *h)
{
    hand_over(h);
    if (h->has_thread)
        uv_thread_join(&h->thread);
    const digest result = hasher_finish(&h->state);
    uv_sem_destroy(&h->filled);
    uv_sem_destroy(&h->vacant);
    free(h->pieces);
    free(h);
    return result;
}
