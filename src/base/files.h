/* Files that appear under their final name whole or not at all. */
#pragma once

#include <stdio.h>

#include "base/byte_sink.h"
#include "base/str.h"

/* Makes `folder` and its parents. */
burro_status files_make_folder(const char *folder, burro_error *err);

/* Appends the start of a plain file, `limit` bytes at most. Unlike a mapping, it is safe while another program
 * rewrites the file. */
burro_status files_read(const char *path, size_t limit, strbuf *out, burro_error *err);

/* Puts a file, or the names in a folder, on the disk, where the file system can. */
void files_sync(const char *path);

typedef struct {
    FILE *stream;
    char *temporary_path, *buffer;
    uint64_t written; /* by staged_file_write */
} staged_file;

/* Starts a file under a temporary name in `folder`, which is made if need be. */
burro_status staged_file_open(const char *folder, staged_file *file, burro_error *err);
burro_status staged_file_write(staged_file *file, const void *bytes, size_t size, burro_error *err);
byte_sink staged_file_sink(staged_file *file);

/* Hands what is buffered to the system, which may only then find the disk full. */
burro_status staged_file_flush(staged_file *file, burro_error *err);

/* Flushes to the disk, then renames to `path`, which must be on the same file system. */
burro_status staged_file_commit(staged_file *file, const char *path, burro_error *err);

/* Always call it. Removes the file unless it was committed. */
void staged_file_close(staged_file *file);

/* Removes what killed processes left staged in a folder where nobody is staging now. */
void staged_files_discard(const char *folder);
