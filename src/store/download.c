#include "store/download.h"

#include <stdio.h>

#include "base/folder.h"
#include "store/file_hasher.h"

typedef struct {
    const char *path;
    uv_file file;
    uint64_t size; /* so far */
    file_hasher *follower;
    stage *progress;
} partial_file;

static burro_status write_failure(const partial_file *partial, int result, burro_error *err)
{
    return error_from_errno(err, -result, "cannot write %s", partial->path);
}

static burro_status append(void *user, const void *bytes, size_t size, burro_error *err)
{
    partial_file *partial = user;
    for (size_t written = 0; written < size;) {
        const uv_buf_t buffer = uv_buf_init((char *)bytes + written, (unsigned)(size - written));
        uv_fs_t request;
        const int result = uv_fs_write(NULL, &request, partial->file, &buffer, 1, (int64_t)partial->size, NULL);
        uv_fs_req_cleanup(&request);
        if (result < 0)
            return write_failure(partial, result, err);
        written += (size_t)result;
        partial->size += (size_t)result;
    }
    file_hasher_offer(partial->follower, partial->size);
    partial->progress->event.completed = partial->size;
    return BURRO_OK;
}

static burro_status fill_and_hash(http_client *client, const char *url, const blob_id *expected, partial_file *partial,
                                  digest *actual, burro_error *err)
{
    TRY(file_hasher_start(partial->file, expected->hash.kind, expected->size, &partial->follower, err));
    file_hasher_offer(partial->follower, partial->size);
    partial->progress->event.completed = partial->size;
    partial->progress->event.total = expected->size;
    TRY(stage_report(partial->progress, err));
    if (partial->size < expected->size) {
        const http_request request = {url, {append, partial}, partial->progress, partial->size, expected->size};
        TRY(http_get(client, &request, err));
        TRY(stage_report(partial->progress, err));
    }
    uv_fs_t request;
    const int result = uv_fs_fsync(NULL, &request, partial->file, NULL);
    uv_fs_req_cleanup(&request);
    if (result < 0)
        return write_failure(partial, result, err);
    return file_hasher_wait(partial->follower, partial->progress, actual, err);
}

/* A wrong hash is BURRO_CORRUPT. */
static burro_status complete(http_client *client, const char *url, const blob_id *expected, partial_file partial,
                             burro_error *err)
{
    uv_fs_t request;
    const int flags = UV_FS_O_RDWR | UV_FS_O_CREAT | (partial.size == 0 ? UV_FS_O_TRUNC : 0);
    partial.file = uv_fs_open(NULL, &request, partial.path, flags, 0644, NULL);
    uv_fs_req_cleanup(&request);
    if (partial.file < 0)
        return write_failure(&partial, partial.file, err);
    digest actual = {0};
    burro_status status = fill_and_hash(client, url, expected, &partial, &actual, err);
    file_hasher_stop(partial.follower);
    uv_fs_close(NULL, &request, partial.file, NULL);
    uv_fs_req_cleanup(&request);
    if (status == BURRO_OK && !digest_equal(&actual, &expected->hash))
        status = error_set(err, BURRO_CORRUPT,
                           "it arrived with the wrong hash (%.12s, not %.12s) and was discarded; try again, and check "
                           "any proxy or mirror",
                           actual.hex, expected->hash.hex);
    if (status == BURRO_CORRUPT || (status != BURRO_OK && partial.size == 0))
        remove(partial.path);
    return status;
}

burro_status download_file(http_client *client, const char *url, const blob_id *expected, const char *path,
                           stage *progress, burro_error *err)
{
    TRY(folder_make_for(path, err));
    uv_stat_t left;
    path_inspect(path, &left);
    partial_file partial = {.path = path, .progress = progress};
    if (left.st_size > 0 && left.st_size <= expected->size) {
        partial.size = left.st_size;
        const burro_status resumed = complete(client, url, expected, partial, err);
        /* What was left may be of an older version, or damaged by a power cut: that earns a fresh start. */
        if (resumed != BURRO_CORRUPT)
            return resumed;
        partial.size = 0;
    }
    const burro_status status = complete(client, url, expected, partial, err);
    /* The fault lies in the transfer and not in the model, so the model's other files are worth keeping. */
    return status == BURRO_CORRUPT ? (err->status = BURRO_NETWORK) : status;
}
