/* Matrix products: preparing the inputs, cutting the work into tasks, and feeding tiles to the kernels. */
#include "backends/cpu/cpu.h"

static void prepare_token(const cpu *c, const op *o, size_t token, prepared_inputs out, float *normalized)
{
    const size_t width = c->host.program->values[o->in].width;
    const float *row = host_row(&c->host, o->in, token);
    if (o->linear.norm.kind != NORM_NONE) {
        c->kernels->normalize(&o->linear.norm, row, width, normalized);
        row = normalized;
    }
    bool done[INPUT_KIND_COUNT] = {0};
    for (size_t i = 0; i < o->linear.projection_count; i++) {
        const input_kind kind = input_kind_of(o->linear.projections[i].weight->type);
        if (!done[kind])
            c->kernels->prepare_inputs(kind, row, width, out.data[kind] + token * input_bytes(kind),
                                       out.tokens * input_bytes(kind));
        done[kind] = true;
    }
}

prepared_inputs cpu_prepare_inputs(cpu *c, const op *o, size_t tokens, const pool_thread *thread)
{
    workspace *own = &c->workspaces[thread->index];
    if (host_rows(&c->host, o)->count <= PRIVATE_INPUT_TOKENS) {
        for (size_t token = 0; token < tokens; token++)
            prepare_token(c, o, token, (prepared_inputs){own->inputs, tokens}, own->row);
        return (prepared_inputs){own->inputs, tokens};
    }
    for (size_t token = 0; pool_next_task(thread, tokens, &token);)
        prepare_token(c, o, token, (prepared_inputs){c->inputs, tokens}, own->row);
    pool_barrier(thread);
    return (prepared_inputs){c->inputs, tokens};
}

typedef struct {
    const matrix *matrix;
    size_t index;
    const float *bias;
    float *sums;
    char *unpacked;
} panel;

/* Multiplies panels whose types take the same inputs, a chunk of each at a time. */
static void multiply_panels(const cpu *c, const product *job, const panel *panels, size_t count)
{
    const input_kind kind = input_kind_of(panels->matrix->source->type);
    const product_kernels *first = &c->kernels->products[panels->matrix->source->type];
    const size_t width = panels->matrix->source->shape[0], token_bytes = input_bytes(kind);
    const bool expand = job->tokens > first->few_tokens;
    const size_t tiles = DIVIDE_UP(job->tokens, expand ? first->expanded_tokens : first->tile_tokens);
    /* Tiles are as even as can be, unless that would keep them from the expanded weights. */
    const size_t size = expand ? first->expanded_tokens : job->tokens / tiles,
                 larger = expand ? 0 : job->tokens % tiles;

    const product_kernels *kernels[TASK_PANELS];
    tile work[TASK_PANELS];
    size_t chunk_bytes[TASK_PANELS];
    for (size_t i = 0; i < count; i++) {
        const weight_type type = panels[i].matrix->source->type;
        kernels[i] = &c->kernels->products[type];
        chunk_bytes[i] = weights_bytes(type, CHUNK_COLUMNS) * PANEL_ROWS;
        work[i] = (tile){
            .weights = matrix_panel(panels[i].matrix, job->expert, panels[i].index),
            .unpacked = panels[i].unpacked,
            .prefetch_bytes = ROUND_UP(DIVIDE_UP(chunk_bytes[i], tiles), 32),
            .input_stride = FLOAT_INPUT_STRIDE,
            .sum_stride = PANEL_ROWS,
        };
        memset(panels[i].sums, 0, job->tokens * PANEL_ROWS * sizeof(float));
    }

    const char *inputs = job->inputs.data[kind] + job->first_token * token_bytes;
    for (size_t column = 0; column < width; column += CHUNK_COLUMNS, inputs += job->inputs.tokens * token_bytes) {
        for (size_t i = 0; i < count; i++) {
            work[i].weights += column > 0 ? chunk_bytes[i] : 0;
            work[i].columns = MIN_OF(width - column, CHUNK_COLUMNS);
            work[i].prefetch = work[i].weights + chunk_bytes[i];
            if (column + CHUNK_COLUMNS >= width && job->next_expert != job->expert)
                work[i].prefetch = matrix_panel(panels[i].matrix, job->next_expert, panels[i].index);
            if (kernels[i]->unpack)
                kernels[i]->unpack(&work[i]);
            if (expand)
                kernels[i]->expand(&work[i]);
        }
        for (size_t n = 0, token = 0; n < tiles; n++) {
            const size_t tokens = MIN_OF(size + (n < larger), job->tokens - token);
            for (size_t i = 0; i < count; i++) {
                work[i].inputs = inputs + token * token_bytes;
                work[i].sums = panels[i].sums + token * PANEL_ROWS;
                (expand && tokens == size ? kernels[i]->expanded : kernels[i]->packed[tokens - 1])(&work[i]);
                work[i].prefetch += work[i].prefetch_bytes;
            }
            token += tokens;
        }
    }
}

static bool is_gated(const op *o)
{
    return o->linear.activation == ACTIVATION_SWIGLU;
}

/* A task takes the same panel of gate and up, or else one from each half of a matrix. Either way, a thread that does
 * consecutive tasks reads two long streams. */
size_t cpu_task_count(const cpu *c, const op *o, size_t which)
{
    const size_t panels = cpu_matrices(c, o)[which].panels;
    return is_gated(o) ? (which == 0 ? panels : 0) : DIVIDE_UP(panels, TASK_PANELS);
}

void cpu_multiply(const cpu *c, const product *job, const workspace *own)
{
    const linear_op *linear = &job->op->linear;
    const bool gated = is_gated(job->op);
    panel panels[TASK_PANELS];
    size_t count = 0;
    for (size_t i = 0; i < TASK_PANELS; i++) {
        const size_t source = job->projection + (gated ? i : 0);
        const size_t index = job->task + (gated ? 0 : i * cpu_task_count(c, job->op, source));
        const matrix *m = &cpu_matrices(c, job->op)[source];
        const float *bias = linear->projections[source].bias;
        panels[i] = (panel){m, index, bias && index < m->panels ? bias + index * PANEL_ROWS : NULL, own->sums[i],
                            own->unpacked[i]};
        count += index < m->panels;
    }
    const bool same_inputs =
        input_kind_of(panels[0].matrix->source->type) == input_kind_of(panels[1].matrix->source->type);
    multiply_panels(c, job, panels, same_inputs ? count : 1);
    if (!same_inputs)
        multiply_panels(c, job, panels + 1, 1);

    for (size_t i = 0; i < (gated ? 1 : count); i++) {
        const size_t first_column = panels[i].index * PANEL_ROWS;
        c->kernels->finish(&(epilogue){
            .sums = {panels[i].sums, panels[1].sums},
            .bias = {panels[i].bias, gated ? panels[1].bias : NULL},
            .activation = linear->activation,
            .columns = MIN_OF(panels[i].matrix->source->shape[1] - first_column, PANEL_ROWS),
            .tokens = job->tokens,
            .out = job->out + first_column,
            .out_stride = c->host.program->values[job->op->out].stride,
            .out_rows = job->out_rows,
            .weights = job->weights,
            .accumulate = linear->accumulate,
        });
    }
}

/* With few tasks for each thread, the last ones would leave threads idle, so the tokens are cut up too. */
static size_t tokens_per_task(size_t tokens, size_t tasks, size_t threads)
{
    enum { TASKS_PER_THREAD = 8, WHOLE_TILES = 24, FEWEST_TOKENS = 96 };
    const size_t cuts = MIN_OF(DIVIDE_UP(TASKS_PER_THREAD * threads, tasks), DIVIDE_UP(tokens, FEWEST_TOKENS));
    return ROUND_UP(DIVIDE_UP(tokens, cuts), WHOLE_TILES);
}

void cpu_linear(backend *self, const op *o, const pool_thread *thread)
{
    cpu *c = (cpu *)self;
    const size_t tokens = host_rows(self, o)->count;
    const prepared_inputs inputs = cpu_prepare_inputs(c, o, tokens, thread);
    size_t tasks = cpu_task_count(c, o, 0);
    for (size_t i = 1; i < o->linear.projection_count; i++)
        tasks += cpu_task_count(c, o, i);
    const size_t each = tokens_per_task(tokens, tasks, thread->count);

    for (size_t task = 0; pool_next_task(thread, tasks * DIVIDE_UP(tokens, each), &task);) {
        product job = {.op = o, .task = task % tasks, .inputs = inputs, .first_token = task / tasks * each};
        job.tokens = MIN_OF(each, tokens - job.first_token);
        job.out = host_row(self, o->out, job.first_token);
        for (; job.task >= cpu_task_count(c, o, job.projection); job.projection++) {
            job.task -= cpu_task_count(c, o, job.projection);
            job.out += o->linear.projections[job.projection].weight->shape[1];
        }
        cpu_multiply(c, &job, &c->workspaces[thread->index]);
    }
}
