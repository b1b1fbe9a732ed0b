#include "base/files.h"

#include <errno.h>
#include <stdlib.h>
#include <uv.h>

/* Ends a synchronous libuv call. On POSIX its error codes are negated errno values. */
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
        if (end < size && folder[end] != '/')
            continue;
        char *part = str_copy((str_view){folder, end});
        uv_fs_t request;
        if (uv_fs_mkdir(NULL, &request, part, 0755, NULL) == UV_EEXIST)
            request.result = 0;
        status = finish(&request, "make the folder", part, err);
        free(part);
    }
    return status;
}

burro_status staged_file_open(const char *folder, staged_file *file, burro_error *err)
{
    *file = (staged_file){0};
    TRY(files_make_folder(folder, err));
    uint64_t unique = uv_hrtime();
    uv_random(NULL, NULL, &unique, sizeof unique, 0, NULL);
    char *path = str_format("%s/.burro-%016llx.tmp", folder, (unsigned long long)unique);
    file->stream = fopen(path, "wbxe");
    if (!file->stream) {
        const burro_status status = error_from_errno(err, errno, "cannot write in %s", folder);
        free(path);
        return status;
    }
    file->temporary_path = path;
    return BURRO_OK;
}

burro_status staged_file_write(staged_file *file, const void *bytes, size_t size, burro_error *err)
{
    if (size > 0 && fwrite(bytes, 1, size, file->stream) != size)
        return error_from_errno(err, errno, "cannot write %s", file->temporary_path);
    return BURRO_OK;
}

burro_status staged_file_commit(staged_file *file, const char *path, burro_error *err)
{
    if (fflush(file->stream) != 0)
        return error_from_errno(err, errno, "cannot write %s", path);
    uv_fs_t request;
    uv_fs_fsync(NULL, &request, fileno(file->stream), NULL);
    TRY(finish(&request, "write", path, err));
    uv_fs_rename(NULL, &request, file->temporary_path, path, NULL);
    TRY(finish(&request, "write", path, err));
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
    *file = (staged_file){0};
}
