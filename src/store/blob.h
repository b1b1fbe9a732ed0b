/* The store's blobs. A blob gets its name, which is its hash, only once it is whole and on the disk. */
#pragma once

#include "base/files.h"
#include "base/stage.h"
#include "store/background_hasher.h"
#include "store/change.h"
#include "store/manifest.h"
#include "weights/convert.h"

/* Read a small blob. The caller frees the text or releases the value. */
burro_status blob_read_text(const char *root, const blob_id *blob, char **text, burro_error *err);
burro_status blob_read_object(const char *root, const blob_id *blob, json_t **object, burro_error *err);
burro_status blob_read_array(const char *root, const blob_id *blob, json_t **array, burro_error *err);

/* The real path of a blob in the user's store or else the system's, which the caller frees, or NULL. Sets its size. */
char *blob_locate(blob_id *blob);

bool blob_of_size_exists(const char *root, uint64_t size);

/* The blob that a file would be. */
burro_status blob_identify(const char *path, stage *progress, blob_id *blob, burro_error *err);

/* Reads the whole blob to see whether it is there and has its size and hash. */
burro_status blob_verify(const char *root, const blob_id *blob, progress_sink progress, bool *intact, burro_error *err);

/* Claims the blob and tells whether it is there with its size, after taking it from the system's store if need be. */
burro_status blob_obtain(store_change *change, const blob_id *blob, progress_sink progress, bool *present,
                         burro_error *err);

/* Reserves the blob and moves a file, which the caller has checked and put on the disk, to its place. */
burro_status blob_adopt(store_change *change, const char *path, const blob_id *blob, burro_error *err);

/* A new blob, hashed as it is written. */
typedef struct {
    staged_file file;
    background_hasher *hash;
    blob_id blob;
} blob_writer;

/* `folder` holds the file until it is committed, and must be on the file system of the blobs. */
burro_status blob_writer_open(const char *folder, blob_writer *writer, burro_error *err);
byte_sink blob_writer_sink(blob_writer *writer);

/* What was written, for a caller who wants to know before committing. Nothing more may be written. */
blob_id blob_writer_finish(blob_writer *writer);

/* As blob_adopt. */
burro_status blob_writer_commit(blob_writer *writer, store_change *change, blob_id *blob, burro_error *err);

/* Always call it. Removes the file unless it was committed. */
void blob_writer_close(blob_writer *writer);
