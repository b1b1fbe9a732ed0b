#include "store/blob.h"

#include <stdlib.h>
#include <uv.h>

#include "base/folder.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/os.h"
#include "base/utf8.h"
#include "store/file_hasher.h"
#include "store/layout.h"

burro_status blob_read_text(const char *root, const blob_id *blob, char **text, burro_error *err)
{
    char *path = layout_blob(root, &blob->hash);
    os_mapping file;
    burro_status status = os_map_file(path, &file, err);
    if (status == BURRO_OK && file.size > LIMIT_TEXT_LAYER_BYTES)
        status = error_set(err, BURRO_TOO_LARGE, "%s is larger than %s", path, str_size(LIMIT_TEXT_LAYER_BYTES).text);
    if (status == BURRO_OK) {
        strbuf repaired = {0};
        utf8_append_repaired(&repaired, (str_view){file.data, file.size});
        *text = str_copy(strbuf_view(&repaired));
        strbuf_free(&repaired);
    }
    os_unmap_file(&file);
    free(path);
    return status;
}

burro_status blob_read_object(const char *root, const blob_id *blob, json_t **object, burro_error *err)
{
    char *path = layout_blob(root, &blob->hash);
    const burro_status status = json_read_object(path, object, err);
    free(path);
    return status;
}

burro_status blob_verify(const char *root, const blob_id *blob, progress_sink progress, bool *intact, burro_error *err)
{
    *intact = false;
    char *path = layout_blob(root, &blob->hash);
    uv_stat_t info;
    FILE *file = path_inspect(path, &info) == PATH_FILE && info.st_size == blob->size ? fopen(path, "rbe") : NULL;
    free(path);
    if (!file)
        return BURRO_OK;
    stage verifying = stage_named(progress, "verifying sha256 digest");
    file_hasher *follower = NULL;
    digest actual = {0};
    burro_status status = file_hasher_start(fileno(file), DIGEST_SHA256, blob->size, &follower, err);
    if (status == BURRO_OK)
        status = file_hasher_wait(follower, &verifying, &actual, err);
    file_hasher_stop(follower);
    fclose(file);
    *intact = status == BURRO_OK && digest_equal(&actual, &blob->hash);
    return status;
}

burro_status blob_adopt(const char *root, const char *path, const blob_id *blob, burro_error *err)
{
    char *final_path = layout_blob(root, &blob->hash);
    uv_fs_t request;
    const int result = uv_fs_rename(NULL, &request, path, final_path, NULL);
    uv_fs_req_cleanup(&request);
    const burro_status status = result < 0 ? error_from_errno(err, -result, "cannot write %s", final_path) : BURRO_OK;
    free(final_path);
    return status;
}

burro_status blob_writer_open(const char *folder, blob_writer *writer, burro_error *err)
{
    *writer = (blob_writer){.hash = hasher_start(DIGEST_SHA256, 0)};
    return staged_file_open(folder, &writer->file, err);
}

static burro_status write_and_hash(void *user, const void *bytes, size_t size, burro_error *err)
{
    blob_writer *writer = user;
    hasher_add(&writer->hash, bytes, size);
    writer->size += size;
    return staged_file_write(&writer->file, bytes, size, err);
}

byte_sink blob_writer_sink(blob_writer *writer)
{
    return (byte_sink){write_and_hash, writer};
}

burro_status blob_writer_commit(blob_writer *writer, const char *root, blob_id *blob, burro_error *err)
{
    *blob = (blob_id){hasher_finish(&writer->hash), writer->size};
    char *path = layout_blob(root, &blob->hash);
    const burro_status status = staged_file_commit(&writer->file, path, err);
    free(path);
    return status;
}

void blob_writer_close(blob_writer *writer)
{
    if (writer->hash.context)
        hasher_finish(&writer->hash);
    staged_file_close(&writer->file);
}
