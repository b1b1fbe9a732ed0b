#include "weights/disk_readers.h"

#include "base/mapped_reads.h"
#include "base/os.h"
#include "weights/tensor_rows.h"

/* Each reader gets runs of the file, along which the system reads ahead. */
enum { RUN_BYTES = 8 << 20 };

static const double CACHED_PIECE_SECONDS = 0.5e-3;

burro_status disk_readers_start(disk_readers *readers, burro_error *err)
{
    for (size_t i = 0; i < DISK_READERS; i++)
        TRY(read_ahead_start(&readers->threads[i], err));
    return BURRO_OK;
}

void disk_readers_stop(disk_readers *readers)
{
    for (size_t i = 0; i < DISK_READERS; i++)
        read_ahead_stop(readers->threads[i]);
    *readers = (disk_readers){0};
}

void disk_readers_ask(const disk_readers *readers, size_t position, const gguf_tensor *tensor, size_t first_row,
                      size_t end_row)
{
    read_ahead_cache(readers->threads[position / RUN_BYTES % DISK_READERS], tensor, first_row, end_row);
}

bool disk_fetch_rows(const gguf_tensor *tensor, size_t first_row, size_t end_row)
{
    const double start = os_seconds();
    tensor_advise(tensor, first_row, end_row, mapped_sweep_fetch);
    return os_seconds() - start > CACHED_PIECE_SECONDS;
}
