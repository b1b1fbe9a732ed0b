#include "backends/gpu/matrix.h"

op_matrices matrices_of(const op *o)
{
    op_matrices all = {0};
    for (size_t i = 0; op_has_projections(o) && i < o->linear.projection_count; i++) {
        const projection *source = &o->linear.projections[i];
        const gguf_tensor *weight = source->weight;
        if (i == 0 || weight->type != all.items[all.count - 1].type)
            all.items[all.count++] =
                (gpu_matrix){source, .type = weight->type, .columns = weight->shape[0], .experts = weight->shape[2]};
        gpu_matrix *m = &all.items[all.count - 1];
        m->rows += weight->shape[1];
        m->alternates = ++m->source_count == 2 && activation_is_gated(o->linear.activation);
    }
    return all;
}

/* The source of `*row`, which becomes the row of that source. */
static const projection *locate(const gpu_matrix *m, size_t *row)
{
    const projection *source = m->sources;
    if (m->alternates) {
        source += *row % 2;
        *row /= 2;
    }
    for (; *row >= source->weight->shape[1]; source++)
        *row -= source->weight->shape[1];
    return source;
}

void gpu_matrix_pack_panel(const gpu_matrix *m, size_t panel, char *out)
{
    const size_t expert = panel / gpu_matrix_panels(m), first = panel % gpu_matrix_panels(m) * PANEL_ROWS;
    const char *rows[PANEL_ROWS] = {0};
    for (size_t i = 0; i < MIN_OF(m->rows - first, PANEL_ROWS); i++) {
        size_t row = first + i;
        const gguf_tensor *weight = locate(m, &row)->weight;
        rows[i] = tensor_row(weight, expert, row);
    }
    panel_pack(m->type, m->columns, rows, out);
}

size_t gpu_matrix_source_row(const gpu_matrix *m, size_t source, size_t panel)
{
    size_t rows = panel % gpu_matrix_panels(m) * PANEL_ROWS / (m->alternates ? 2 : 1);
    for (size_t i = 0; i < source && !m->alternates; i++)
        rows -= MIN_OF(rows, m->sources[i].weight->shape[1]);
    const size_t height = m->sources[source].weight->shape[1];
    return panel / gpu_matrix_panels(m) * height + MIN_OF(rows, height);
}

bool gpu_matrix_has_bias(const gpu_matrix *m)
{
    bool found = false;
    for (size_t i = 0; i < m->source_count; i++)
        found |= m->sources[i].bias != NULL;
    return found;
}

void gpu_matrix_write_bias(const gpu_matrix *m, float *out)
{
    for (size_t expert = 0; expert < m->experts; expert++, out += gpu_matrix_panels(m) * PANEL_ROWS) {
        for (size_t i = 0; i < m->rows; i++) {
            size_t row = i;
            const projection *source = locate(m, &row);
            out[i] = source->bias ? source->bias[expert * source->weight->shape[1] + row] : 0;
        }
    }
}
