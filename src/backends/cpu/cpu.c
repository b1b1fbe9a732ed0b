/* The CPU back end: its life cycle and its memory. */
#include "backends/cpu/cpu.h"

#include "base/memory.h"

static size_t cache_bytes(const program *p, const op *o)
{
    (void)p;
    return o->kind == OP_DELTA ? delta_state_bytes(&o->delta) : o->attention.kv_heads * kv_piece_bytes(&o->attention);
}

static void read_embedding(const gguf_tensor *table, const matrix *resident, size_t row, float *out)
{
    if (resident && resident->data)
        matrix_read_row(resident, row, out);
    else
        weights_decode(table->type, table->data + row * weights_bytes(table->type, table->shape[0]), table->shape[0],
                       out);
}

static void add_row(float *restrict sums, const float *restrict row, size_t width)
{
    for (size_t i = 0; i < width; i++)
        sums[i] += row[i];
}

static void scale_row(float *row, float scale, size_t width)
{
    if (scale == 1)
        return;
    for (size_t i = 0; i < width; i++)
        row[i] *= scale;
}

static void add_embedding(const gguf_tensor *table, size_t row, float *buffer, float *sums)
{
    if (!table)
        return;
    read_embedding(table, NULL, row, buffer);
    add_row(sums, buffer, table->shape[0]);
}

static void embed(backend *self, const op *o, const pool_thread *thread)
{
    cpu *c = (cpu *)self;
    const step_rows *rows = host_rows(self, o);
    for (size_t row = 0; pool_next_task(thread, rows->count, &row);) {
        float *out = host_row(self, o->out, row), *buffer = c->workspaces[thread->index].row;
        read_embedding(o->embed.table, cpu_matrices(c, o), (size_t)self->batch->tokens[row], out);
        scale_row(out, o->embed.scale, o->embed.table->shape[0]);
        add_embedding(o->embed.positions, rows->items[row].position, buffer, out);
        add_embedding(o->embed.segments, self->batch->segments[row], buffer, out);
    }
}

static void norm_alone(backend *self, const op *o, const pool_thread *thread)
{
    const cpu *c = (const cpu *)self;
    const size_t width = self->program->values[o->in].width;
    for (size_t row = 0; pool_next_task(thread, host_rows(self, o)->count, &row);) {
        float *out = host_row(self, o->out, row), *buffer = c->workspaces[thread->index].row;
        for (size_t i = 0; i < width; i += o->norm.size)
            c->kernels->normalize(&o->norm.norm, host_row(self, o->in, row) + i, o->norm.size,
                                  (o->norm.accumulate ? buffer : out) + i);
        if (o->norm.accumulate)
            add_row(out, buffer, width);
        scale_row(out, o->norm.scale, width);
    }
}

static void elementwise(backend *self, const op *o, const pool_thread *thread)
{
    const value_shape *values = self->program->values;
    for (size_t row = 0; pool_next_task(thread, host_rows(self, o)->count, &row);)
        ((const cpu *)self)
            ->kernels->elementwise(&o->elementwise, host_row(self, o->in, row), values[o->in].width,
                                   host_row(self, o->second, row), values[o->out].width, host_row(self, o->out, row));
}

static void run_delta_head(backend *self, const pool_thread *thread, const delta_run *run)
{
    const cpu *c = (const cpu *)self;
    c->kernels->delta_rule(run, c->workspaces[thread->index].delta);
}

static void delta(backend *self, const op *o, const pool_thread *thread)
{
    host_delta(self, o, thread, run_delta_head);
}

/* Hands out consecutive pieces of a region; with no region yet, it only counts. */
typedef struct {
    char *start;
    size_t used;
} carver;

static void *carve(carver *memory, size_t bytes)
{
    const size_t offset = memory->used;
    memory->used += ROUND_UP(bytes, (size_t)2 * CACHE_LINE_BYTES);
    return memory->start ? memory->start + offset : NULL;
}

typedef struct {
    size_t dense, sparse;
} carved_bytes;

static carved_bytes carve_memory(cpu *c)
{
    const program *p = c->host.program;
    const size_t rows = program_planned_rows(p);
    size_t widest = 0, packed = 0, shared[INPUT_KIND_COUNT] = {0}, gathered[INPUT_KIND_COUNT] = {0};
    for (const op *o = p->ops; o < p->ops + p->op_count; o++) {
        const value_shape *in = &p->values[o->kind == OP_EMBED ? o->out : o->in];
        widest = MAX_OF(widest, in->width);
        for (size_t i = 0; op_has_projections(o) && i < o->linear.projection_count; i++) {
            const gguf_tensor *weight = o->linear.projections[i].weight;
            if (o->is_streamed)
                packed = MAX_OF(packed, matrix_describe(weight).panel_bytes);
            /* For any tier, since plans are made before one is chosen. */
            const input_kind kinds[] = {input_kind_of(weight->type), INPUT_SHORTS};
            for (const input_kind *kind = kinds; kind <= kinds + has_halves(weight->type); kind++) {
                const size_t bytes = prepared_bytes(*kind, weight->shape[0], rows);
                shared[*kind] = MAX_OF(shared[*kind], bytes * in->copies);
                if (o->kind == OP_EXPERT_UP || o->kind == OP_HEAD_LINEAR)
                    gathered[*kind] = MAX_OF(gathered[*kind], bytes);
            }
        }
    }
    carver memory = {c->memory.data, 0}, sparse = {c->sparse_memory.data, 0};
    c->angles = carve(&memory, rows * cpu_angles_each(p) * sizeof(float));
    for (workspace *own = c->workspaces; own < c->workspaces + c->threads; own++) {
        for (size_t i = 0; i < TASK_PANELS; i++) {
            own->packed[i] = carve(&memory, packed);
            own->unpacked[i] = carve(&memory, UNPACKED_BYTES);
            own->sums[i] = carve(&memory, sizeof(float) * rows * PANEL_ROWS);
        }
        own->row = carve(&memory, widest * sizeof(float));
        own->delta = carve(&memory, program_uses_pool(p, CACHE_STATES) ? DELTA_BUFFER_FLOATS * sizeof(float) : 0);
        own->attention = carve(&memory, cpu_attention_workspace_bytes(p));
        own->experts = carve(&memory, cpu_expert_rows_bytes(p));
        for (size_t kind = 0; kind < INPUT_KIND_COUNT; kind++) {
            own->inputs[kind] = carve(&memory, shared[kind] / rows * PRIVATE_INPUT_TOKENS);
            own->gathered[kind] = carve(&sparse, gathered[kind]);
        }
    }
    for (size_t kind = 0; kind < INPUT_KIND_COUNT; kind++)
        c->inputs[kind] = carve(&memory, shared[kind]);
    c->span_results = carve(&sparse, SPAN_RESULTS_BYTES);
    return (carved_bytes){memory.used, sparse.used};
}

static size_t working_bytes(const program *p, const backend_options *options)
{
    cpu counting = {.host.program = p, .threads = (size_t)options->threads};
    counting.workspaces = xcalloc(counting.threads, sizeof *counting.workspaces);
    const size_t bytes = carve_memory(&counting).dense + p->serving_floats * sizeof(float);
    free(counting.workspaces);
    return bytes;
}

static burro_status reserve_memory(cpu *c, burro_error *err)
{
    const carved_bytes needed = carve_memory(c);
    TRY(os_reserve(needed.dense, true, "activations", &c->memory, err));
    TRY(os_reserve(needed.sparse, false, "activations", &c->sparse_memory, err));
    carve_memory(c);
    return BURRO_OK;
}

static void destroy(backend *self)
{
    cpu *c = (cpu *)self;
    read_ahead_stop(c->reader);
    host_backend_release(self);
    os_unreserve(&c->weights);
    os_unreserve(&c->memory);
    os_unreserve(&c->sparse_memory);
    free(c->matrices);
    free(c->workspaces);
    free(c);
}

static burro_status create(const program *p, const backend_options *options, backend **out, burro_error *err)
{
    static host_op *const ops[OP_KIND_COUNT] = {
        [OP_EMBED] = embed,
        [OP_SELECT] = host_select,
        [OP_LINEAR] = cpu_linear,
        [OP_ATTENTION_INPUT] = cpu_attention_input,
        [OP_ATTENTION] = cpu_attention,
        [OP_ROUTE] = host_route,
        [OP_EXPERT_UP] = cpu_expert_up,
        [OP_EXPERT_DOWN] = cpu_expert_down,
        [OP_NORM] = norm_alone,
        [OP_POOL] = host_pool,
        [OP_HEAD_LINEAR] = cpu_head_linear,
        [OP_ELEMENTWISE] = elementwise,
        [OP_DELTA] = delta,
    };
    cpu *c = xcalloc(1, sizeof *c);
    c->kernels = cpu_kernels_named(options->tier);
    c->threads = (size_t)options->threads;
    c->workspaces = xcalloc(c->threads, sizeof *c->workspaces);
    if (host_backend_init(&c->host, p, ops, options->threads, cache_bytes, err) != BURRO_OK ||
        reserve_memory(c, err) != BURRO_OK || cpu_load_weights(c, options->weights_are_mapped, err) != BURRO_OK) {
        destroy(&c->host);
        return err->status;
    }
    *out = &c->host;
    return BURRO_OK;
}

static pool *threads(backend *self)
{
    return self->pool;
}

const backend_class cpu_backend = {
    .name = "cpu",
    .is_batch_invariant = true,
    .weight_bytes = cpu_weight_bytes,
    .working_bytes = working_bytes,
    .cache_bytes = cache_bytes,
    .create = create,
    .destroy = destroy,
    .reserve_units = host_reserve_units,
    .copy_unit = host_copy_unit,
    .run = host_run,
    .handed_rows = host_handed_rows,
    .result = host_result,
    .threads = threads,
    .measure = cpu_measure,
    .multiplies_shorts = cpu_multiplies_shorts,
};
