#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/folder.h"
#include "base/memory.h"

#define STAGED_PREFIX ".burro-"

/* Ends a synchronous libuv call. */
static burro_status finish(uv_fs_t *request, const char *action, const char *path, burro_error *err)
{
    const int result = (int)request->result;
    uv_fs_req_cleanup(request);
    return result < 0 ? error_from_errno(err, -result, "cannot %s %s", action, path) : BURRO_OK;
}

burro_status files_make_folder(const char *folder, burro_error *err)
{
    burro_status status = BURRO_OK;
    const size_t size = strlen(folder);
    for (size_t end = 1; end <= size && status == BURRO_OK; end++) {
        if (end < size && !strchr(PATH_SEPARATORS, folder[end]))
            continue;
        char *part = str_copy((str_view){folder, end});
        uv_fs_t request;
        const int result = uv_fs_mkdir(NULL, &request, part, 0755, NULL);
        /* Windows has other words for a drive, a server and a share. */
        if (result == UV_EEXIST || (ON_WINDOWS && result < 0 &&
                                    ((end < size && result != UV_EPERM) || path_inspect(part, NULL) == PATH_FOLDER)))
            request.result = 0;
        status = finish(&request, "make the folder", part, err);
        free(part);
    }
    return status;
}

static burro_status read_open_file(int file, const char *path, size_t limit, strbuf *out, burro_error *err)
{
    uv_fs_t request;
    const bool is_plain = uv_fs_fstat(NULL, &request, file, NULL) == 0 && S_ISREG(request.statbuf.st_mode);
    TRY(finish(&request, "read", path, err));
    if (!is_plain)
        return error_set(err, BURRO_INVALID, "%s is not a plain file", path);
    char piece[16 << 10];
    while (limit > 0) {
        const uv_buf_t buffer = uv_buf_init(piece, (unsigned)MIN_OF(sizeof piece, limit));
        const int size = uv_fs_read(NULL, &request, file, &buffer, 1, -1, NULL);
        TRY(finish(&request, "read", path, err));
        if (size == 0)
            break;
        strbuf_append(out, (str_view){piece, (size_t)size});
        limit -= (size_t)size;
    }
    return BURRO_OK;
}

burro_status files_read(const char *path, size_t limit, strbuf *out, burro_error *err)
{
    uv_fs_t request;
    /* Opening a named pipe would otherwise wait for ever. */
    const int file = uv_fs_open(NULL, &request, path, UV_FS_O_RDONLY | UV_FS_O_NONBLOCK, 0, NULL);
    TRY(finish(&request, "open", path, err));
    const burro_status status = read_open_file(file, path, limit, out, err);
    uv_fs_close(NULL, &request, file, NULL);
    uv_fs_req_cleanup(&request);
    return status;
}

void files_sync(const char *path)
{
    uv_fs_t request;
    /* Windows flushes only for a writer, and Linux has no writers of folders. */
    const int file = uv_fs_open(NULL, &request, path, ON_WINDOWS ? UV_FS_O_RDWR : UV_FS_O_RDONLY, 0, NULL);
    if (file >= 0) {
        uv_fs_fsync(NULL, &request, file, NULL);
        uv_fs_close(NULL, &request, file, NULL);
    }
    uv_fs_req_cleanup(&request);
}

burro_status staged_file_open(const char *folder, staged_file *file, burro_error *err)
{
    *file = (staged_file){0};
    TRY(files_make_folder(folder, err));
    uint64_t unique = uv_hrtime();
    uv_random(NULL, NULL, &unique, sizeof unique, 0, NULL);
    char *path = str_format("%s/" STAGED_PREFIX "%016llx.tmp", folder, (unsigned long long)unique);
    file->stream = fopen(path, "wbxe");
    if (!file->stream) {
        const burro_status status = error_from_errno(err, errno, "cannot write in %s", folder);
        free(path);
        return status;
    }
    file->temporary_path = path;
    /* Uploads come in pieces of 16 KB, each of which stdio's own buffer would turn into two writes. */
    enum { BUFFER_BYTES = 512 << 10 };
    file->buffer = xmalloc(BUFFER_BYTES);
    setvbuf(file->stream, file->buffer, _IOFBF, BUFFER_BYTES);
    return BURRO_OK;
}

burro_status staged_file_write(staged_file *file, const void *bytes, size_t size, burro_error *err)
{
    if (size > 0 && fwrite(bytes, 1, size, file->stream) != size)
        return error_from_errno(err, errno, "cannot write %s", file->temporary_path);
    file->written += size;
#ifdef SYNC_FILE_RANGE_WRITE
    /* The disk then works while the rest is made, and the commit has little to wait for. */
    enum { WRITE_OUT_BYTES = 16 << 20 };
    if (file->written % WRITE_OUT_BYTES < size)
        sync_file_range(fileno(file->stream), 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
    return BURRO_OK;
}

static burro_status write_staged(void *file, const void *bytes, size_t size, burro_error *err)
{
    return staged_file_write(file, bytes, size, err);
}

byte_sink staged_file_sink(staged_file *file)
{
    return (byte_sink){write_staged, file};
}

burro_status staged_file_flush(staged_file *file, burro_error *err)
{
    return fflush(file->stream) == 0 ? BURRO_OK : error_from_errno(err, errno, "cannot write %s", file->temporary_path);
}

burro_status staged_file_commit(staged_file *file, const char *path, burro_error *err)
{
    TRY(staged_file_flush(file, err));
    uv_fs_t request;
    uv_fs_fsync(NULL, &request, fileno(file->stream), NULL);
    TRY(finish(&request, "write", path, err));
    if (rename(file->temporary_path, path) != 0)
        return error_from_errno(err, errno, "cannot write %s", path);
    free(file->temporary_path);
    file->temporary_path = NULL;
    return BURRO_OK;
}

void staged_file_close(staged_file *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->temporary_path)
        remove(file->temporary_path);
    free(file->temporary_path);
    free(file->buffer);
    *file = (staged_file){0};
}

void staged_files_discard(const char *folder)
{
    folder_listing listing;
    burro_error ignored;
    folder_list(folder, &listing, &ignored);
    for (size_t i = 0; i < listing.count; i++) {
        char *path = str_format("%s/%s", folder, listing.names[i]);
        if (str_starts_with(str_from(listing.names[i]), str_from(STAGED_PREFIX)))
            remove(path);
        free(path);
    }
    folder_listing_free(&listing);
}
