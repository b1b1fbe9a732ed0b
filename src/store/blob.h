/* The store's blobs. A blob gets its name, which is its hash, only once it is whole and on the disk. */
#pragma once

#include "base/files.h"
#include "store/manifest.h"
#include "weights/convert.h"

/* Read a small blob. The caller frees the text or releases the object. */
burro_status blob_read_text(const char *root, const blob_id *blob, char **text, burro_error *err);
burro_status blob_read_object(const char *root, const blob_id *blob, json_t **object, burro_error *err);

/* Reads the whole blob to see whether it is there and has its size and hash. */
burro_status blob_verify(const char *root, const blob_id *blob, progress_sink progress, bool *intact, burro_error *err);

/* Moves a file, whose hash the caller has checked, into the store. */
burro_status blob_adopt(const char *root, const char *path, const blob_id *blob, burro_error *err);

/* A new blob, hashed as it is written. */
typedef struct {
    staged_file file;
    hasher hash;
    uint64_t size;
} blob_writer;

/* `folder` holds the file until it is committed, and must be on the file system of the blobs. */
burro_status blob_writer_open(const char *folder, blob_writer *writer, burro_error *err);
byte_sink blob_writer_sink(blob_writer *writer);
burro_status blob_writer_commit(blob_writer *writer, const char *root, blob_id *blob, burro_error *err);

/* Always call it. Removes the file unless it was committed. */
void blob_writer_close(blob_writer *writer);
