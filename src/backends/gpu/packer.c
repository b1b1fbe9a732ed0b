#include "backends/gpu/packer.h"

#include "base/memory.h"
#include "base/os.h"

enum { PIECE_BYTES = 1 << 20 };

typedef struct packed_piece {
    const gpu_matrix *matrix;
    size_t first_panel, end_panel;
    size_t offset; /* within the batch */
} piece;

static size_t piece_end(const gpu_matrix *m, size_t first_panel)
{
    return MIN_OF(first_panel + DIVIDE_UP(PIECE_BYTES, panel_bytes(m->type, m->columns)),
                  m->experts * gpu_matrix_panels(m));
}

static void fetch_sources(packer_sweep *sweep, const piece *p)
{
    const gpu_matrix *m = p->matrix;
    for (size_t i = 0; i < m->source_count && sweep->matrices; i++) {
        if (disk_fetch_rows(m->sources[i].weight, gpu_matrix_source_row(m, i, p->first_panel),
                            gpu_matrix_source_row(m, i, p->end_panel)))
            sweep->is_cold = true;
    }
}

static void drop_sources(const packer_sweep *sweep, const piece *p)
{
    const gpu_matrix *m = p->matrix;
    for (size_t i = 0; i < m->source_count && sweep->matrices; i++)
        tensor_advise(m->sources[i].weight, gpu_matrix_source_row(m, i, p->first_panel),
                      gpu_matrix_source_row(m, i, p->end_panel), os_mapping_release);
}

static void ask_ahead(packer_sweep *sweep)
{
    while (sweep->is_cold && sweep->matrix < sweep->count &&
           sweep->asked_bytes < sweep->added_bytes + DISK_LEAD_BYTES) {
        const gpu_matrix *m = sweep->matrices[sweep->matrix];
        const size_t first = sweep->panel, end = piece_end(m, first);
        for (size_t i = 0; i < m->source_count && sweep->asked_bytes >= sweep->added_bytes; i++)
            disk_readers_ask(&sweep->readers, sweep->asked_bytes, m->sources[i].weight,
                             gpu_matrix_source_row(m, i, first), gpu_matrix_source_row(m, i, end));
        sweep->asked_bytes += (end - first) * panel_bytes(m->type, m->columns);
        sweep->panel = end % (m->experts * gpu_matrix_panels(m));
        sweep->matrix += sweep->panel == 0;
    }
}

burro_status packer_begin_sweep(packer *self, gpu_matrix *const *matrices, size_t count, burro_error *err)
{
    self->sweep = (packer_sweep){.matrices = matrices, .count = count};
    return disk_readers_start(&self->sweep.readers, err);
}

void packer_end_sweep(packer *self)
{
    disk_readers_stop(&self->sweep.readers);
    self->sweep = (packer_sweep){0};
}

static void pack_pieces(void *context, const pool_thread *thread)
{
    packer *self = context;
    for (size_t i = 0; pool_next_task(thread, self->piece_count, &i);) {
        const piece *p = &self->pieces[i];
        const size_t bytes = panel_bytes(p->matrix->type, p->matrix->columns);
        fetch_sources(&self->sweep, p);
        for (size_t panel = p->first_panel; panel < p->end_panel; panel++)
            gpu_matrix_pack_panel(p->matrix, panel, self->place + p->offset + (panel - p->first_panel) * bytes);
        drop_sources(&self->sweep, p);
    }
}

burro_status packer_flush(packer *self, const buffer *block, burro_error *err)
{
    ask_ahead(&self->sweep);
    const burro_status status =
        upload_begin(&self->uploader, block, self->batch_start, self->batch_bytes, &self->place, err);
    if (status == BURRO_OK)
        pool_run(self->pool, pack_pieces, self);
    self->piece_count = 0;
    TRY(status);
    return upload_end(&self->uploader, block, self->batch_start, self->batch_bytes, err);
}

burro_status packer_add(packer *self, const buffer *block, const gpu_matrix *m, burro_error *err)
{
    const size_t panels = m->experts * gpu_matrix_panels(m), bytes = panel_bytes(m->type, m->columns);
    for (size_t first = 0, end = 0; first < panels; first = end) {
        end = piece_end(m, first);
        const size_t start = m->address - block->address + first * bytes, size = (end - first) * bytes;
        if (self->piece_count > 0 && start + size - self->batch_start > UPLOAD_BYTES)
            TRY(packer_flush(self, block, err));
        if (self->piece_count == 0)
            self->batch_start = start;
        ARRAY_RESERVE(self->pieces, self->piece_capacity, self->piece_count + 1);
        self->pieces[self->piece_count++] = (piece){m, first, end, start - self->batch_start};
        self->batch_bytes = start + size - self->batch_start;
        self->sweep.added_bytes += size;
    }
    return BURRO_OK;
}

void packer_close(packer *self)
{
    if (self->uploader.device)
        upload_close(&self->uploader);
    pool_destroy(self->pool);
    free(self->pieces);
    *self = (packer){0};
}
