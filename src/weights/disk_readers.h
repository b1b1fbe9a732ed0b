/* Keeps the disk busy while a load repacks the weights of a mapped file. */
#pragma once

#include "weights/read_ahead.h"

/* What has been read ahead is only cached, and does not count as the process's memory. A reader waits for each piece,
 * so a fast disk takes several. */
enum { DISK_LEAD_BYTES = 128 << 20, DISK_READERS = 8 };

/* Starts as {0}. */
typedef struct {
    read_ahead *threads[DISK_READERS];
} disk_readers;

/* Always stop them. */
burro_status disk_readers_start(disk_readers *readers, burro_error *err);
void disk_readers_stop(disk_readers *readers);

/* Has rows cached that the load will reach after about `position` bytes. Returns at once. */
void disk_readers_ask(const disk_readers *readers, size_t position, const gguf_tensor *tensor, size_t first_row,
                      size_t end_row);

/* Brings in rows of up to a few megabytes, and returns whether they seem to have come from the disk. Until some have,
 * asking for others would only map everything twice. */
bool disk_fetch_rows(const gguf_tensor *tensor, size_t first_row, size_t end_row);
