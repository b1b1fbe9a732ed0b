#include "store/file_hasher.h"

#include <errno.h>
#include <uv.h>

#include "base/memory.h"

enum { PIECE_BYTES = 256 << 10 /* stays in the cache between the read and the hash */, WAIT_NANOSECONDS = 50000000 };

struct file_hasher {
    uv_file file;
    digest_kind kind;
    uint64_t size;
    uv_thread_t thread;
    uv_mutex_t mutex; /* guards the rest */
    uv_cond_t changed;
    uint64_t offered;
    bool stopping, done;
    int failure; /* an errno value */
    digest result;
};

/* False if the hash is no longer wanted. */
static bool await_bytes(file_hasher *follower, uint64_t end)
{
    uv_mutex_lock(&follower->mutex);
    while (follower->offered < end && !follower->stopping)
        uv_cond_wait(&follower->changed, &follower->mutex);
    const bool wanted = !follower->stopping;
    uv_mutex_unlock(&follower->mutex);
    return wanted;
}

static void follow(void *argument)
{
    file_hasher *follower = argument;
    hasher state = hasher_start(follower->kind, follower->size);
    char *piece = xmalloc(PIECE_BYTES);
    int failure = 0;
    for (uint64_t position = 0; position < follower->size && failure == 0;) {
        const uv_buf_t buffer = uv_buf_init(piece, (unsigned)MIN_OF(follower->size - position, PIECE_BYTES));
        if (!await_bytes(follower, position + buffer.len))
            break;
        uv_fs_t request;
        const int count = uv_fs_read(NULL, &request, follower->file, &buffer, 1, (int64_t)position, NULL);
        uv_fs_req_cleanup(&request);
        if (count > 0) {
            hasher_add(&state, piece, (size_t)count);
            position += (uint64_t)count;
        } else {
            failure = count < 0 ? -count : EIO;
        }
    }
    free(piece);
    uv_mutex_lock(&follower->mutex);
    follower->result = hasher_finish(&state);
    follower->failure = failure;
    follower->done = true;
    uv_cond_broadcast(&follower->changed);
    uv_mutex_unlock(&follower->mutex);
}

static void destroy(file_hasher *follower)
{
    uv_cond_destroy(&follower->changed);
    uv_mutex_destroy(&follower->mutex);
    free(follower);
}

burro_status file_hasher_start(int file, digest_kind kind, uint64_t size, file_hasher **started, burro_error *err)
{
    file_hasher *follower = xcalloc(1, sizeof *follower);
    *follower = (file_hasher){.file = file, .kind = kind, .size = size};
    uv_mutex_init(&follower->mutex);
    uv_cond_init(&follower->changed);
    const int result = uv_thread_create(&follower->thread, follow, follower);
    *started = result == 0 ? follower : NULL;
    if (result == 0)
        return BURRO_OK;
    destroy(follower);
    return error_from_errno(err, -result, "cannot start a thread");
}

void file_hasher_offer(file_hasher *follower, uint64_t size)
{
    uv_mutex_lock(&follower->mutex);
    if (size / PIECE_BYTES > follower->offered / PIECE_BYTES || size == follower->size)
        uv_cond_broadcast(&follower->changed);
    follower->offered = size;
    uv_mutex_unlock(&follower->mutex);
}

burro_status file_hasher_wait(file_hasher *follower, stage *progress, digest *result, burro_error *err)
{
    file_hasher_offer(follower, follower->size);
    for (bool done = false; !done;) {
        TRY(stage_tick(progress, err));
        uv_mutex_lock(&follower->mutex);
        if (!follower->done)
            uv_cond_timedwait(&follower->changed, &follower->mutex, WAIT_NANOSECONDS);
        done = follower->done;
        uv_mutex_unlock(&follower->mutex);
    }
    *result = follower->result;
    return follower->failure ? error_from_errno(err, follower->failure, "cannot read it back") : BURRO_OK;
}

void file_hasher_stop(file_hasher *follower)
{
    if (!follower)
        return;
    uv_mutex_lock(&follower->mutex);
    follower->stopping = true;
    uv_cond_broadcast(&follower->changed);
    uv_mutex_unlock(&follower->mutex);
    uv_thread_join(&follower->thread);
    destroy(follower);
}
