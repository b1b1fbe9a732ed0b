/* Mixtures of experts, grouped: each chosen expert's weights are read once, for all the tokens that chose it. Between
 * the two ops, rows are in order of expert and then of token; a place in that order is a slot. */
#include "backends/cpu/cpu.h"
#include "base/limits.h"

typedef struct expert_rows {
    size_t count; /* of experts that some token chose */
    struct {
        uint32_t expert, first_slot, slots;
    } chosen[LIMIT_EXPERTS];
    uint32_t *tokens; /* of each slot */
    float *weights;
} expert_rows;

size_t cpu_expert_rows_bytes(const program *p)
{
    const size_t slots = program_planned_rows(p) * p->experts_used;
    return p->experts ? sizeof(expert_rows) + slots * (sizeof(uint32_t) + sizeof(float)) : 0;
}

/* Every thread sorts for itself, which takes less time than a meeting. */
static void sort_by_expert(const backend *self, const op *o, expert_rows *out)
{
    const size_t tokens = host_rows(self, o)->count, experts = self->program->experts,
                 used = self->program->experts_used;
    out->tokens = (uint32_t *)(out + 1);
    out->weights = (float *)(out->tokens + tokens * used);
    uint32_t next_slot[LIMIT_EXPERTS];
    memset(next_slot, 0, experts * sizeof *next_slot);
    for (size_t token = 0; token < tokens; token++) {
        for (size_t i = 0; i < used; i++)
            next_slot[(size_t)host_row(self, o->second, token)[i]]++;
    }
    out->count = 0;
    for (uint32_t expert = 0, first = 0; expert < experts; expert++) {
        const uint32_t slots = next_slot[expert];
        next_slot[expert] = first;
        out->chosen[out->count].expert = expert;
        out->chosen[out->count].first_slot = first;
        out->chosen[out->count].slots = slots;
        out->count += slots > 0;
        first += slots;
    }
    for (size_t token = 0; token < tokens; token++) {
        const float *route = host_row(self, o->second, token);
        for (size_t i = 0; i < used; i++) {
            const uint32_t slot = next_slot[(size_t)route[i]]++;
            out->tokens[slot] = (uint32_t)token;
            out->weights[slot] = route[used + i];
        }
    }
}

static void gather_inputs(const cpu *c, const op *o, prepared_inputs all, const uint32_t *tokens, prepared_inputs out)
{
    for (size_t i = 0; i < o->linear.projection_count; i++) {
        const gguf_tensor *weight = o->linear.projections[i].weight;
        const input_kind kind = input_kind_for(c, weight);
        if (i > 0 && kind == input_kind_for(c, o->linear.projections[0].weight))
            continue;
        const size_t bytes = input_bytes(kind);
        for (size_t chunk = 0; chunk < DIVIDE_UP(weight->shape[0], CHUNK_COLUMNS); chunk++) {
            for (size_t t = 0; t < out.tokens; t++)
                memcpy(out.data[kind] + (chunk * out.tokens + t) * bytes,
                       all.data[kind] + (chunk * all.tokens + tokens[t]) * bytes, bytes);
        }
    }
}

/* Nothing can be computed until these arrive, so all threads ask. The second op's arrive while the first runs. */
static void prefetch_chosen(const cpu *c, const op *up, const expert_rows *rows, const pool_thread *thread)
{
    if (!c->reader || cpu_reads_all_of(c, up))
        return;
    const op *down = up;
    while (down->kind != OP_EXPERT_DOWN)
        down++;
    for (size_t i = thread->index; i < 2 * rows->count; i += thread->count)
        cpu_prefetch_expert(i < rows->count ? up : down, rows->chosen[i % rows->count].expert);
}

void cpu_expert_up(backend *self, const op *o, const pool_thread *thread)
{
    cpu *c = (cpu *)self;
    workspace *own = &c->workspaces[thread->index];
    const expert_rows *rows = own->experts;
    sort_by_expert(self, o, own->experts);
    cpu_read_ahead(c, o, thread);
    prefetch_chosen(c, o, rows, thread);
    const prepared_inputs inputs = cpu_prepare_inputs(c, o, host_rows(self, o)->count, thread);
    const size_t each = cpu_task_count(c, o, 0);

    product job = {.op = o, .expert = SIZE_MAX};
    for (size_t task = 0; pool_next_task(thread, rows->count * each, &task);) {
        const size_t i = task / each;
        if (job.expert != rows->chosen[i].expert) {
            job.expert = rows->chosen[i].expert;
            job.tokens = rows->chosen[i].slots;
            job.out = host_row(self, o->out, rows->chosen[i].first_slot);
            job.inputs = inputs;
            if (job.tokens < inputs.tokens) {
                job.inputs = (prepared_inputs){own->gathered, job.tokens};
                gather_inputs(c, o, inputs, rows->tokens + rows->chosen[i].first_slot, job.inputs);
            }
        }
        job.task = task % each;
        job.next_task = (task + 1) % each;
        job.next_expert = rows->chosen[MIN_OF((task + 1) / each, rows->count - 1)].expert;
        cpu_multiply(c, &job, own);
    }
}

/* The panels that cpu_multiply takes for a task. */
static void clear_columns(const cpu *c, const op *o, size_t task)
{
    const size_t width = c->host.program->values[o->out].width, apart = cpu_task_count(c, o, 0) * PANEL_ROWS;
    for (size_t first = task * PANEL_ROWS; first < width; first += apart) {
        for (size_t row = 0; row < host_rows(&c->host, o)->count; row++)
            memset(host_row(&c->host, o->out, row) + first, 0, MIN_OF(width - first, PANEL_ROWS) * sizeof(float));
    }
}

/* A task owns some columns of the output and takes them through all experts, so sums need no lock and no second pass,
 * and always run in order of expert. Neighbouring tasks go together, so that each expert is read in long runs. */
void cpu_expert_down(backend *self, const op *o, const pool_thread *thread)
{
    cpu *c = (cpu *)self;
    const workspace *own = &c->workspaces[thread->index];
    const expert_rows *rows = own->experts;
    cpu_read_ahead(c, o, thread);
    const size_t slots = host_rows(self, o)->count * self->program->experts_used;
    product job = {.op = o, .inputs = cpu_prepare_inputs(c, o, slots, thread), .out = host_row(self, o->out, 0)};
    for (size_t first = 0, end = 0; pool_next_tasks(thread, cpu_task_count(c, o, 0), &first, &end);) {
        for (size_t task = first; task < end && !o->linear.accumulate; task++)
            clear_columns(c, o, task);
        for (size_t i = 0; i < rows->count; i++) {
            job.expert = rows->chosen[i].expert;
            job.first_token = rows->chosen[i].first_slot;
            job.tokens = rows->chosen[i].slots;
            job.out_rows = rows->tokens + job.first_token;
            job.weights = rows->weights + job.first_token;
            for (job.task = first; job.task < end; job.task++) {
                const size_t next = i + (job.task + 1 == end);
                job.next_expert = rows->chosen[next % rows->count].expert;
                job.next_task = next == i || next == rows->count ? job.task + 1 : first;
                cpu_multiply(c, &job, own);
            }
        }
    }
}
