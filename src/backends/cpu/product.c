/* Matrix products: preparing the inputs, cutting the work into tasks, and feeding tiles to the kernels. */
#include <assert.h>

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
        const input_kind kind = input_kind_for(c, o->linear.projections[i].weight);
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

    const product_kernels *kernels;
    const char *start, *following; /* its weights, and those that its stream goes on to */
    size_t chunk_bytes;
    tile work;
} panel;

/* Packing leaves alone the lanes past the matrix's last row, where another type's bytes could be slow numbers. */
static const char *pack_from_file(const matrix *m, size_t expert, size_t index, char *packed)
{
    if ((index + 1) * PANEL_ROWS > m->source->shape[1])
        memset(packed, 0, m->panel_bytes);
    matrix_pack_panel(m, expert * m->panels + index, packed);
    return packed;
}

/* `place` says which of the thread's buffers it takes. */
static panel prepare_panel(const cpu *c, const product *job, size_t source, size_t index, const workspace *own,
                           size_t place)
{
    const matrix *m = &cpu_matrices(c, job->op)[source];
    const float *bias = job->op->linear.projections[source].bias;
    const char *start =
        m->data ? matrix_panel(m, job->expert, index) : pack_from_file(m, job->expert, index, own->packed[place]);
    return (panel){
        .matrix = m,
        .index = index,
        .bias = bias ? bias + job->expert * m->source->shape[1] + index * PANEL_ROWS : NULL,
        .sums = own->sums[place],
        .kernels = &c->kernels->products[m->source->type],
        .start = start,
        .following = m->data ? matrix_panel(m, job->next_expert, index - job->task + job->next_task) : start,
        .chunk_bytes = m->chunk_bytes,
        .work = {.unpacked = own->unpacked[place], .input_stride = FLOAT_INPUT_STRIDE, .sum_stride = PANEL_ROWS},
    };
}

static size_t offset_of(const panel *p, size_t column)
{
    return p->matrix->header_bytes + column * p->chunk_bytes / CHUNK_COLUMNS;
}

/* Where a panel's stream will be `lead` bytes after it reaches a column. */
static const char *ahead_of(const panel *p, size_t column, size_t lead)
{
    const size_t offset = offset_of(p, column) + lead;
    return offset < p->matrix->panel_bytes ? p->start + offset : p->following + (offset - p->matrix->panel_bytes);
}

/* How the tokens are cut into tiles. */
typedef struct {
    bool expand;
    size_t tiles, size, larger; /* the first `larger` have one more token than `size`; the last may have fewer */
} tiling;

static tiling choose_tiling(const product_kernels *kernels, size_t tokens)
{
    assert(kernels->tile_tokens > 0);
    if (tokens <= kernels->tile_tokens)
        return (tiling){false, 1, tokens, 0};
    if (tokens > kernels->few_tokens)
        return (tiling){true, DIVIDE_UP(tokens, kernels->expanded_tokens), kernels->expanded_tokens, 0};
    const size_t tiles = DIVIDE_UP(tokens, kernels->tile_tokens);
    return (tiling){false, tiles, tokens / tiles, tokens % tiles};
}

/* Multiplies panels of one type, and so of one tiling, a chunk of each at a time. */
ALWAYS_INLINE void multiply_panels(const cpu *c, const product *job, panel *panels, size_t count)
{
    const input_kind kind = input_kind_for(c, panels->matrix->source);
    const size_t width = panels->matrix->source->shape[0], token_bytes = input_bytes(kind);
    const tiling cut = choose_tiling(panels->kernels, job->tokens);
    for (panel *p = panels; p < panels + count; p++) {
        p->work.prefetch_bytes = DIVIDE_UP(p->chunk_bytes, STREAMS * cut.tiles);
        memset(p->sums, 0, job->tokens * PANEL_ROWS * sizeof(float));
    }

    /* A chunk of floats is so long that, for a token or two, its stream would run alone and its prefetches far ahead.
     * Small pieces read 10% faster, and floats add up in the same order however they are cut. */
    const bool in_pieces = kind == INPUT_FLOAT && job->tokens <= 2;
    const size_t piece = in_pieces ? 16 : CHUNK_COLUMNS, lead = job->tokens <= 2 ? 512 : 4096;
    for (size_t column = 0; column < width; column += piece) {
        const size_t columns = MIN_OF(width - column, piece);
        const size_t first_input = column / CHUNK_COLUMNS * job->inputs.tokens + job->first_token;
        const char *inputs =
            job->inputs.data[kind] + first_input * token_bytes + column % CHUNK_COLUMNS * sizeof(float);
        /* Each kernel prefetches for both panels, or for both halves of a lone one. */
        const char *ahead[STREAMS];
        UNROLLED (i, STREAMS)
            ahead[i] =
                ahead_of(&panels[MIN_OF(i, count - 1)], column + piece + (i < count ? 0 : piece / STREAMS), lead);
        for (size_t n = 0, token = 0, fetched = 0; n < cut.tiles; n++) {
            const size_t tokens = MIN_OF(cut.size + (n < cut.larger), job->tokens - token);
            UNROLLED (i, count) {
                const product_kernels *kernels = panels[i].kernels;
                tile *work = &panels[i].work;
                work->weights = panels[i].start + offset_of(&panels[i], column);
                work->columns = columns;
                work->largest = panels[i].start + column / CHUNK_COLUMNS * FACTORS_BYTES;
                work->inputs = inputs + token * token_bytes;
                work->sums = panels[i].sums + token * PANEL_ROWS;
                UNROLLED (stream, STREAMS)
                    work->prefetch[stream] = ahead[stream] + fetched;
                fetched += work->prefetch_bytes * columns / CHUNK_COLUMNS;
                if (n == 0 && kernels->unpack)
                    kernels->unpack(work);
                if (n == 0 && cut.expand)
                    kernels->expand(work);
                (cut.expand && tokens == cut.size ? kernels->expanded : kernels->packed[tokens - 1])(work);
            }
            token += tokens;
        }
    }
}

static bool is_gated(const op *o)
{
    return activation_is_gated(o->linear.activation);
}

/* A task takes the same panel of gate and up, or else one from each half of a matrix. Either way, a thread that does
 * consecutive tasks reads two long streams. A matrix that is small for the thread count goes a panel at a time. */
size_t cpu_task_count(const cpu *c, const op *o, size_t which)
{
    enum { FEWEST_PANELS_PER_THREAD = 6 };
    const size_t panels = cpu_matrices(c, o)[which].panels;
    if (is_gated(o))
        return which == 0 ? panels : 0;
    return panels < FEWEST_PANELS_PER_THREAD * c->threads ? panels : DIVIDE_UP(panels, TASK_PANELS);
}

/* `up` counts only for a gated activation. */
static epilogue epilogue_of(const cpu *c, const product *job, const panel *p, const panel *up)
{
    const linear_op *linear = &job->op->linear;
    const size_t first_column = p->index * PANEL_ROWS;
    return (epilogue){
        .sums = {p->sums, up->sums},
        .bias = {p->bias, is_gated(job->op) ? up->bias : NULL},
        .activation = linear->activation,
        .limit = linear->limit,
        .columns = MIN_OF(p->matrix->source->shape[1] - first_column, PANEL_ROWS),
        .tokens = job->tokens,
        .out = job->out + first_column,
        .out_stride = c->host.program->values[job->op->out].stride,
        .out_rows = job->out_rows,
        .weights = job->weights,
        .accumulate = linear->accumulate || job->weights,
    };
}

void cpu_multiply(const cpu *c, const product *job, const workspace *own)
{
    const bool gated = is_gated(job->op);
    const size_t other = job->task + (gated ? 0 : cpu_task_count(c, job->op, job->projection));
    const size_t count = other < cpu_matrices(c, job->op)[job->projection].panels ? 2 : 1;
    panel panels[TASK_PANELS];
    panels[0] = prepare_panel(c, job, job->projection, job->task, own, 0);
    panels[1] = count == 2 ? prepare_panel(c, job, job->projection + gated, other, own, 1) : panels[0];

    epilogue endings[TASK_PANELS];
    const size_t ending_count = gated ? 1 : count;
    for (size_t i = 0; i < ending_count; i++) {
        endings[i] = epilogue_of(c, job, &panels[i], &panels[1]);
        for (size_t token = 0; token < MIN_OF(job->tokens, EPILOGUE_LEAD_TOKENS); token++)
            c->kernels->prefetch_for_writing(epilogue_row(&endings[i], token), PANEL_ROWS * sizeof(float));
    }
    if (count == 2 && panels[0].kernels == panels[1].kernels) {
        multiply_panels(c, job, panels, 2);
    } else {
        for (size_t i = 0; i < count; i++)
            multiply_panels(c, job, &panels[i], 1);
    }
    for (size_t i = 0; i < ending_count; i++)
        c->kernels->finish(&endings[i]);
}

/* With few tasks for each thread, the last ones would leave threads idle, so the tokens are cut up too. */
static size_t tokens_per_task(size_t tokens, size_t tasks, size_t threads)
{
    enum { TASKS_PER_THREAD = 8, WHOLE_TILES = 24, FEWEST_TOKENS = 96 };
    const size_t cuts = MIN_OF(DIVIDE_UP(TASKS_PER_THREAD * threads, tasks), DIVIDE_UP(tokens, FEWEST_TOKENS));
    return ROUND_UP(DIVIDE_UP(tokens, MAX_OF(cuts, 1)), WHOLE_TILES);
}

void cpu_linear(backend *self, const op *o, const pool_thread *thread)
{
    cpu *c = (cpu *)self;
    cpu_read_ahead(c, o, thread);
    const size_t tokens = host_rows(self, o)->count;
    const prepared_inputs inputs = cpu_prepare_inputs(c, o, tokens, thread);
    size_t tasks = cpu_task_count(c, o, 0);
    for (size_t i = 1; i < o->linear.projection_count; i++)
        tasks += cpu_task_count(c, o, i);
    assert(tasks > 0);
    const size_t each = tokens_per_task(tokens, tasks, thread->count);
    assert(each > 0);

    for (size_t task = 0; pool_next_task(thread, tasks * DIVIDE_UP(tokens, each), &task);) {
        product job = {.op = o, .task = task % tasks, .inputs = inputs, .first_token = task / tasks * each};
        job.tokens = MIN_OF(each, tokens - job.first_token);
        job.out = host_row(self, o->out, job.first_token);
        for (; job.task >= cpu_task_count(c, o, job.projection); job.projection++) {
            job.task -= cpu_task_count(c, o, job.projection);
            job.out += o->linear.projections[job.projection].weight->shape[1];
        }
        job.next_task = job.task + 1;
        cpu_multiply(c, &job, &c->workspaces[thread->index]);
    }
}
