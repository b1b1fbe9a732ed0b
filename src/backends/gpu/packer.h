/* Repacks matrices from the model's file into a buffer on the device, on all threads. */
#pragma once

#include <stdatomic.h>

#include "backends/gpu/matrix.h"
#include "backends/gpu/upload.h"
#include "backends/pool.h"
#include "weights/disk_readers.h"

/* The first reading of a mapped file. Its pages are dropped once they are packed. */
typedef struct {
    gpu_matrix *const *matrices; /* NULL if there is none under way */
    size_t count;
    size_t matrix, panel; /* the first piece after `asked_bytes` */
    size_t added_bytes, asked_bytes;
    atomic_bool is_cold;
    disk_readers readers;
} packer_sweep;

/* Starts as {uploader}. */
typedef struct {
    uploader uploader;
    pool *pool;
    packer_sweep sweep;

    /* The batch: pieces that threads pack together, and that one copy then moves. */
    struct packed_piece *pieces;
    size_t piece_count, piece_capacity, batch_start, batch_bytes;
    char *place;
} packer;

/* For matrices from a mapped file that will be added once, in this order. Always end it. */
burro_status packer_begin_sweep(packer *self, gpu_matrix *const *matrices, size_t count, burro_error *err);
void packer_end_sweep(packer *self);

/* Matrices come in the order of their addresses within `block`, and packer_flush follows the last. Later submissions
 * see them. */
burro_status packer_add(packer *self, const buffer *block, const gpu_matrix *m, burro_error *err);
burro_status packer_flush(packer *self, const buffer *block, burro_error *err);

/* Always call it. */
void packer_close(packer *self);
