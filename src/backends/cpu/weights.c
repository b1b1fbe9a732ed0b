/* Repacks the file's weights into their one resident copy. */
#include "backends/cpu/cpu.h"
#include "base/memory.h"
#include "weights/coded.h"
#include "weights/disk_readers.h"

/* Each thread and reader keeps its present piece of the file mapped, and that counts as memory. */
enum { PIECE_BYTES = 2 << 20, ALL_PIECES_BYTES = 32 << 20 };

size_t cpu_weight_bytes(const program *p)
{
    size_t bytes = 0;
    for (const op *o = p->ops; o < p->ops + p->op_count; o++) {
        for (size_t i = 0; op_has_projections(o) && !o->is_streamed && i < o->linear.projection_count; i++) {
            const matrix described = matrix_describe(o->linear.projections[i].weight);
            bytes += matrix_bytes(&described);
        }
    }
    return bytes;
}

typedef struct {
    const matrix *matrix;
    size_t first_panel, end_panel, first_row, end_row;
} piece;

typedef struct {
    piece *pieces;
    size_t count, capacity, piece_bytes;
    bool is_mapped;
    disk_readers readers;
} loading;

static void add_pieces(loading *load, const matrix *m)
{
    const size_t panels = m->panels * m->source->shape[2], each = DIVIDE_UP(load->piece_bytes, m->panel_bytes);
    for (size_t first = 0; first < panels; first += each) {
        ARRAY_RESERVE(load->pieces, load->capacity, load->count + 1);
        const size_t end = MIN_OF(first + each, panels);
        load->pieces[load->count++] = (piece){m, first, end, matrix_first_row(m, first), matrix_first_row(m, end)};
    }
}

static void pack_pieces(void *context, const pool_thread *thread)
{
    const loading *load = context;
    const size_t lead = DISK_LEAD_BYTES / thread->count / load->piece_bytes;
    bool is_cold = false;
    for (size_t i = 0, asked = 0; pool_next_task(thread, load->count, &i);) {
        const piece *next = &load->pieces[i];
        is_cold |= load->is_mapped && disk_fetch_rows(next->matrix->source, next->first_row, next->end_row);
        for (asked = MAX_OF(asked, i + 1); is_cold && asked < MIN_OF(i + lead, load->count); asked++) {
            const piece *later = &load->pieces[asked];
            disk_readers_ask(&load->readers, asked * load->piece_bytes, later->matrix->source, later->first_row,
                             later->end_row);
        }
        for (size_t panel = next->first_panel; panel < next->end_panel; panel++)
            matrix_pack_panel(next->matrix, panel, matrix_panel(next->matrix, 0, panel));
        if (load->is_mapped)
            tensor_advise(next->matrix->source, next->first_row, next->end_row, os_mapping_release);
    }
}

static burro_status pack_all(pool *threads, loading *load, burro_error *err)
{
    const burro_status status = load->is_mapped ? disk_readers_start(&load->readers, err) : BURRO_OK;
    if (status == BURRO_OK)
        pool_run(threads, pack_pieces, load);
    disk_readers_stop(&load->readers);
    free(load->pieces);
    return status;
}

burro_status cpu_load_weights(cpu *c, bool weights_are_mapped, burro_error *err)
{
    const program *p = c->host.program;
    TRY(os_reserve(cpu_weight_bytes(p), true, "the weights", &c->weights, err));
    c->matrices = xcalloc(p->op_count, sizeof *c->matrices);
    loading load = {.piece_bytes = MIN_OF(ALL_PIECES_BYTES / c->threads, PIECE_BYTES), .is_mapped = weights_are_mapped};
    char *next = c->weights.data;
    for (size_t i = 0; i < p->op_count; i++) {
        for (size_t j = 0; op_has_projections(&p->ops[i]) && j < p->ops[i].linear.projection_count; j++) {
            matrix *m = &c->matrices[i][j];
            *m = matrix_describe(p->ops[i].linear.projections[j].weight);
            if (p->ops[i].is_streamed)
                continue;
            m->data = next;
            next += matrix_bytes(m);
            add_pieces(&load, m);
            /* A table of embeddings is otherwise read from the file, a row at a time. */
            if (p->ops[0].kind == OP_EMBED && p->ops[0].embed.table == m->source && !coded_format_of(m->source->type))
                c->matrices[0][0] = *m;
        }
    }
    TRY(pack_all(c->host.pool, &load, err));
    for (size_t i = 0; i < p->op_count && weights_are_mapped; i++) {
        if (p->ops[i].is_streamed)
            return read_ahead_start(&c->reader, err);
    }
    return BURRO_OK;
}
