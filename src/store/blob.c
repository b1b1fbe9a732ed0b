#include "store/blob.h"

#include <errno.h>
#include <stdlib.h>
#include <uv.h>

#include "base/file_copy.h"
#include "base/folder.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "store/file_hasher.h"
#include "store/layout.h"

static burro_status read_small(const char *path, strbuf *bytes, burro_error *err)
{
    TRY(files_read(path, LIMIT_TEXT_LAYER_BYTES + 1, bytes, err));
    if (bytes->size > LIMIT_TEXT_LAYER_BYTES)
        return error_set(err, BURRO_TOO_LARGE, "%s is larger than %s", path, str_size(LIMIT_TEXT_LAYER_BYTES).text);
    return BURRO_OK;
}

burro_status blob_read_text(const char *root, const blob_id *blob, char **text, burro_error *err)
{
    char *path = layout_blob(root, &blob->hash);
    strbuf bytes = {0}, repaired = {0};
    const burro_status status = read_small(path, &bytes, err);
    if (status == BURRO_OK) {
        utf8_append_repaired(&repaired, strbuf_view(&bytes));
        *text = str_copy(strbuf_view(&repaired));
    }
    strbuf_free(&repaired);
    strbuf_free(&bytes);
    free(path);
    return status;
}

static burro_status read_json(const char *root, const blob_id *blob, json_type type, json_t **value, burro_error *err)
{
    char *text = NULL;
    *value = NULL;
    TRY(blob_read_text(root, blob, &text, err));
    json_t *parsed = json_loads(utf8_skip_bom(str_from(text)).data, JSON_ALLOW_NUL, NULL);
    free(text);
    if (parsed && json_typeof(parsed) == type) {
        *value = parsed;
        return BURRO_OK;
    }
    json_decref(parsed);
    return error_set(err, BURRO_CORRUPT, "the blob sha256-%s does not hold a JSON %s; pull or create the model again",
                     blob->hash.hex, type == JSON_ARRAY ? "array" : "object");
}

burro_status blob_read_object(const char *root, const blob_id *blob, json_t **object, burro_error *err)
{
    return read_json(root, blob, JSON_OBJECT, object, err);
}

burro_status blob_read_array(const char *root, const blob_id *blob, json_t **array, burro_error *err)
{
    return read_json(root, blob, JSON_ARRAY, array, err);
}

/* Takes `root` over, which may be NULL. */
static char *locate_in(char *root, blob_id *blob)
{
    char *path = root ? layout_blob(root, &blob->hash) : NULL, *found = NULL;
    uv_stat_t info;
    if (path && path_inspect(path, &info) == PATH_FILE) {
        blob->size = info.st_size;
        found = realpath(path, NULL);
    }
    free(path);
    free(root);
    return found;
}

char *blob_locate(blob_id *blob)
{
    char *path = locate_in(layout_root(), blob);
    return path ? path : locate_in(layout_system_root(), blob);
}

bool blob_of_size_exists(const char *root, uint64_t size)
{
    char *folder = layout_blobs(root);
    folder_listing listing;
    burro_error ignored;
    folder_list(folder, &listing, &ignored);
    bool found = false;
    for (size_t i = 0; i < listing.count && !found; i++) {
        char *path = str_format("%s/%s", folder, listing.names[i]);
        uv_stat_t info;
        found = path_inspect(path, &info) == PATH_FILE && info.st_size == size;
        free(path);
    }
    folder_listing_free(&listing);
    free(folder);
    return found;
}

static burro_status add_to_hash(void *state, const void *bytes, size_t size, burro_error *err)
{
    (void)err;
    background_hasher_add(state, bytes, size);
    return BURRO_OK;
}

burro_status blob_identify(const char *path, stage *progress, blob_id *blob, burro_error *err)
{
    background_hasher *state = background_hasher_start();
    const burro_status status = file_copy_through(path, (byte_sink){add_to_hash, state}, progress, err);
    *blob = (blob_id){background_hasher_finish(state), progress->event.completed};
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

burro_status blob_adopt(store_change *change, const char *path, const blob_id *blob, burro_error *err)
{
    TRY(store_change_reserve(change, &blob->hash, err));
    char *final_path = layout_blob(change->root, &blob->hash);
    const burro_status status =
        rename(path, final_path) == 0 ? BURRO_OK : error_from_errno(err, errno, "cannot write %s", final_path);
    free(final_path);
    return status;
}

burro_status blob_writer_open(const char *folder, blob_writer *writer, burro_error *err)
{
    *writer = (blob_writer){.hash = background_hasher_start()};
    return staged_file_open(folder, &writer->file, err);
}

static burro_status write_and_hash(void *user, const void *bytes, size_t size, burro_error *err)
{
    blob_writer *writer = user;
    background_hasher_add(writer->hash, bytes, size);
    writer->blob.size += size;
    return staged_file_write(&writer->file, bytes, size, err);
}

byte_sink blob_writer_sink(blob_writer *writer)
{
    return (byte_sink){write_and_hash, writer};
}

blob_id blob_writer_finish(blob_writer *writer)
{
    if (writer->hash)
        writer->blob.hash = background_hasher_finish(writer->hash);
    writer->hash = NULL;
    return writer->blob;
}

burro_status blob_writer_commit(blob_writer *writer, store_change *change, blob_id *blob, burro_error *err)
{
    *blob = blob_writer_finish(writer);
    TRY(staged_file_flush(&writer->file, err)); /* first, so that a full disk leaves no reservation behind */
    TRY(store_change_reserve(change, &blob->hash, err));
    char *path = layout_blob(change->root, &blob->hash);
    const burro_status status = staged_file_commit(&writer->file, path, err);
    free(path);
    return status;
}

void blob_writer_close(blob_writer *writer)
{
    blob_writer_finish(writer);
    staged_file_close(&writer->file);
}

static bool is_in_place(const char *path, const blob_id *blob)
{
    uv_stat_t info;
    return path_inspect(path, &info) == PATH_FILE && info.st_size == blob->size;
}

/* Never a symbolic link, which would lead nowhere once the service updates or removes its model. */
static burro_status stage_import(const char *source, const char *staged, progress_sink progress, burro_error *err)
{
    char *real = realpath(source, NULL); /* a hard link to a relative link would lead nowhere */
    const bool is_shared = real && (file_copy_link(real, staged) || file_copy_clone(real, staged));
    free(real);
    stage copying = stage_named(progress, "copying from the system's store");
    return is_shared ? BURRO_OK : file_copy_bytes(source, staged, &copying, err);
}

static burro_status import_from(store_change *change, const char *source, const blob_id *blob, progress_sink progress,
                                burro_error *err)
{
    enum { WORTH_REPORTING_BYTES = 1 << 20 };
    const char *scratch = NULL;
    TRY(store_change_scratch(change, &scratch, err));
    char *staged = str_format("%s/%s", scratch, blob->hash.hex);
    burro_status status =
        stage_import(source, staged, blob->size >= WORTH_REPORTING_BYTES ? progress : (progress_sink){0}, err);
    if (status == BURRO_OK)
        status = blob_adopt(change, staged, blob, err);
    free(staged);
    return status;
}

burro_status blob_obtain(store_change *change, const blob_id *blob, progress_sink progress, bool *present,
                         burro_error *err)
{
    *present = false;
    TRY(store_change_claim(change, &blob->hash, err));
    char *path = layout_blob(change->root, &blob->hash), *system_root = layout_system_root();
    char *source = system_root ? layout_blob(system_root, &blob->hash) : NULL;
    burro_status status = BURRO_OK;
    if (source && !is_in_place(path, blob) && is_in_place(source, blob))
        status = import_from(change, source, blob, progress, err);
    *present = status == BURRO_OK && is_in_place(path, blob);
    free(source);
    free(system_root);
    free(path);
    return status;
}
