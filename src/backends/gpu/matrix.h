/* An op's projections as they lie on the device. Neighbours of one type join into one matrix, so that one launch
 * computes them; a gate and its partner alternate row by row, so that one thread has both. */
#pragma once

#include "backends/gpu/layout.h"
#include "program/program.h"
#include "weights/tensor_rows.h"

typedef struct {
    const projection *sources;
    size_t source_count;
    bool alternates;
    weight_type type;
    size_t columns, rows, experts; /* each expert starts a new panel */
    uint64_t address, bias;        /* once it is loaded; `bias` has a number for each row of each panel, or is 0 */
} gpu_matrix;

typedef struct {
    gpu_matrix items[MAX_PROJECTIONS];
    size_t count;
} op_matrices;

op_matrices matrices_of(const op *o);

static inline size_t gpu_matrix_panels(const gpu_matrix *m) /* of one expert */
{
    return DIVIDE_UP(m->rows, PANEL_ROWS);
}

static inline size_t gpu_matrix_bytes(const gpu_matrix *m)
{
    return m->experts * gpu_matrix_panels(m) * panel_bytes(m->type, m->columns);
}

/* Panels are numbered through all experts. */
void gpu_matrix_pack_panel(const gpu_matrix *m, size_t panel, char *out);
/* How many rows of a source, counted through all experts, the panels before `panel` are made of. */
size_t gpu_matrix_source_row(const gpu_matrix *m, size_t source, size_t panel);

bool gpu_matrix_has_bias(const gpu_matrix *m);
void gpu_matrix_write_bias(const gpu_matrix *m, float *out);
